#cloud-config
timezone: Etc/UTC
landfall:
  deadline: 15m
  checks:
    - {name: ssh, tcp: "127.0.0.1:22"}
