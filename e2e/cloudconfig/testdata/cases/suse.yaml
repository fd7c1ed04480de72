#cloud-config
# distro: sles
# stub: zypper
# prepare: mkdir /etc/zypp && echo '[main]' >/etc/zypp/zypp.conf
# shows: root: zypper --non-interactive install --auto-agree-with-licenses vim
# shows: /etc/zypp/repos.d/oss.repo: autorefresh=1
cloud_config_modules: [zypper_add_repo]
preserve_hostname: true
users: [ada]
zypper:
  config: {download.use_deltarpm: "false"}
  repos: [{id: oss, name: OSS, baseurl: http://192.0.2.1/rpm}]
package_update: true
package_upgrade: true
packages: [vim]
