#cloud-config
# distro: ubuntu
# stub: pro
# stub: wg
# prepare: printf '#!/bin/sh\necho wireguard\n' >/usr/local/sbin/lsmod && chmod +x /usr/local/sbin/lsmod
# prepare: printf '[Service]\nType=oneshot\nExecStart=wg up %%i\n[Install]\nWantedBy=multi-user.target\n' >/usr/lib/systemd/system/wg-quick@.service
# shows: root: wg up wg0
# shows: file: /etc/wireguard/wg0.conf 600
# differs: Ubuntu Pro
# - order: 5 pro attach --no-auto-enable TOKEN
# - order: 6 pro enable --assume-yes --format json esm-infra
# + order: 5 pro api u.pro.attach.auto.should_auto_attach.v1
# + order: 6 pro attach --no-auto-enable TOKEN
# + order: 7 pro enable --assume-yes --format json esm-infra
# shows: pro attach --no-auto-enable TOKEN
cloud_config_modules: [wireguard, ubuntu_pro]
users: [ada]
wireguard:
  interfaces: [{name: wg0, config_path: /etc/wireguard/wg0.conf, content: "[Interface]\nAddress = 198.51.100.1/24\n"}]
  readinessprobe: [wg show wg0]
ubuntu_pro:
  token: TOKEN
  enable: [esm-infra]
  config: {http_proxy: "http://192.0.2.1:3128", https_proxy: null}
  features: {disable_auto_attach: true}
