#cloud-config
fqdn: ${name}
write_files:
  - path: /etc/default/landfall-controller
    permissions: "0600"
    content: |
      LANDFALL_DATABASE=${database}
      OPTIONS=--listen :7443 --advertise ${name}:7443
landfall:
  steps:
    - {name: controller, run: [systemctl, enable, --now, landfall-controller.service]}
  checks:
    - {name: controller, tcp: "127.0.0.1:7443"}
