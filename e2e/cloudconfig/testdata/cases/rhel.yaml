#cloud-config
# distro: rhel
# stub: dnf
# shows: root: dnf -y install vim-9.1
# shows: /etc/yum.repos.d/extra-tools.repo: gpgcheck=0
# shows: /etc/resolv.conf: options rotate timeout:1
# prepare: rm /etc/resolv.conf && touch /etc/resolv.conf
cloud_config_modules: [set_passwords, resolv_conf, yum_add_repo]
preserve_hostname: true
users: [ada]
ssh_pwauth: false
manage_resolv_conf: true
resolv_conf:
  nameservers: [192.0.2.1]
  searchdomains: [a.example.com, b.example.com]
  domain: example.com
  options: {rotate: true, timeout: 1}
yum_repos:
  extra tools: {name: Extra, baseurl: http://192.0.2.1/rpm, gpgcheck: false, skip-if-unavailable: true}
package_upgrade: true
packages: [[vim, "9.1"]]
