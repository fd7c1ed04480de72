#cloud-config
# differs: Waiting for snapd
# - order: 5 root: snap install tool --channel=edge
# + order: 5 root: snap wait system seed.loaded
# + order: 6 root: snap install tool --channel=edge
# distro: ubuntu
# stub: snap
# shows: root: snap install hello
# shows: root: snap install tool --channel=edge
cloud_config_modules: [snap, runcmd]
users: [ada]
snap:
  assertions: [first, second]
  commands:
    "02": [install, hello]
    "01": snap set system a=b
packages:
  - snap: [[tool, --channel=edge]]
