name: landfall-example
runtime: yaml
description: A droplet that is waited for until it is ready

config:
  image: {type: string}
  domain: {type: string}

variables:
  # Checked by itself too, so that a mistake fails the preview, before the old droplet is touched.
  draft:
    fn::invoke:
      function: landfall:getUserData
      arguments:
        content:
          fn::readFile: user-data.yaml
      return: content
  userData:
    fn::invoke:
      function: landfall:getUserData
      arguments:
        content: |
          ${draft}
            controller:
              domain: ${domain}
              token: ${node.token}
      return: content

resources:
  node:
    type: landfall:Node
    properties:
      name: worker-${pulumi.stack}
      # A token serves one machine, so these are whatever replaces the droplet.
      triggers:
        image: ${image}
        domain: ${domain}
        userData: ${draft}
    options:
      # So that the old droplet is gone before the new one is made.
      deleteBeforeReplace: true

  droplet:
    type: digitalocean:Droplet
    properties:
      name: worker-${pulumi.stack}
      image: ${image}
      region: ams3
      size: s-1vcpu-1gb
      userData: ${userData}

  ready:
    type: landfall:Ready
    properties:
      node: ${node.name}
      triggers:
        machine: ${droplet.id}

outputs:
  address: ${droplet.ipv4Address}
  hostKeys: ${ready.hostKeys}
