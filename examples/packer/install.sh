#!/bin/sh
set -eu

# The builder itself was booted by cloud-init, which exits with 2 after mere warnings.
cloud-init status --wait || [ $? -eq 2 ]

# This removes cloud-init. Landfall is enabled for the next boot, and not started.
DEBIAN_FRONTEND=noninteractive apt-get install --yes /tmp/landfall.deb

agent validate --strict /tmp/landfall.yaml
install -D -m 0644 /tmp/landfall.yaml /etc/landfall/config.d/10-image.yaml
rm /tmp/landfall.deb /tmp/landfall.yaml

# This ends with the seal. Without user-data, the image has only Landfall and its settings.
agent bake "${USER_DATA:-/dev/null}" --root /
