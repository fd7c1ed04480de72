# By the node's name, or the group's. A read-only token cannot read the content.
terraform import landfall_config.ws ws
terraform import landfall_config.runners group/runners
