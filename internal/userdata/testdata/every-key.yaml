#cloud-config
users:
  - default
  - name: dev
    gecos: Developer
    homedir: /home/dev
    shell: /bin/bash
    uid: 1500
    primary_group: dev
    groups: adm, users
    lock_passwd: false
    hashed_passwd: $6$salt$hash
    expiredate: 2040-01-01
    inactive: "5"
    sudo: ["ALL=(ALL) NOPASSWD:ALL"]
    doas: [permit dev]
    ssh-authorized-keys: [ssh-ed25519 AAAA dev]
    ssh_import_id: [gh:dev]

user: {name: admin}
system_info: {default_user: {shell: /bin/sh}, distro: debian}
groups: [{ops: [root]}, audit]

password: example
chpasswd:
  expire: false
  users: [{name: dev, password: example, type: text}, {name: admin, type: RANDOM}]
  list: ["root:RANDOM"]

ssh_pwauth: no
ssh_authorized_keys: [ssh-ed25519 AAAA admin]
ssh_import_id: [lp:admin]
allow_public_ssh_keys: true
disable_root: true
disable_root_opts: no-pty
ssh_keys: {ed25519_private: private, ed25519_public: public}
ssh_deletekeys: false
ssh_genkeytypes: [ed25519]
ssh_quiet_keygen: true
ssh: {emit_keys_to_console: false}
ssh_key_console_blacklist: [rsa]
ssh_fp_console_blacklist: [rsa]
no_ssh_fingerprints: true

hostname: box
fqdn: box.example.com
preserve_hostname: false
prefer_fqdn_over_hostname: true
create_hostname_file: true
manage_etc_hosts: localhost
timezone: Europe/Paris
locale: fr_FR.UTF-8
locale_configfile: /etc/default/locale
keyboard: {layout: fr}

ntp: {ntp_client: chrony, servers: [ntp.example.com], config: {packages: [chrony]}}
ca_certs: {trusted: [certificate]}
manage_resolv_conf: true
resolv_conf: {nameservers: [192.0.2.1], options: {rotate: true, timeout: 1}}
rsyslog:
  configs: ["*.* /var/log/all", {filename: 10-a.conf, content: a}]
  remotes: {central: "@@logs.example.com:514"}
  service_reload_command: auto

device_aliases: {data: /dev/disk/by-id/virtio-data}
disk_setup: {data: {table_type: gpt, layout: [[50, 83], 50]}}
fs_setup: [{device: data.1, filesystem: ext4, label: data, partition: auto, extra_opts: [-m, "0"]}]
mounts: [[LABEL=data, /srv, ext4, "defaults,noatime", "0", "2"], [ephemeral0, null]]
mount_default_fields: [null, null, auto, defaults, "0", "2"]
growpart: {mode: auto, devices: [/]}
resize_rootfs: noblock
swap: {filename: /swapfile, size: auto, maxsize: 2G}

packages: [git, [jq, "1.7"], {snap: [hello]}]
package_update: true
package_upgrade: false
package_reboot_if_required: false
snap: {assertions: [assertion], commands: {"00": [install, hello]}}

apt:
  preserve_sources_list: false
  primary: [{arches: [default], uri: "http://mirror.example.com/debian"}]
  debconf_selections: {one: "pkg pkg/question boolean true"}
  sources: {tools.list: {source: "deb http://apt.example.com $RELEASE main", keyid: ABCD}}
yum_repo_dir: /etc/yum.repos.d
yum_repos: {tools: {baseurl: "http://rpm.example.com", gpgcheck: false}}
zypper: {repos: [{id: tools, baseurl: "http://rpm.example.com", enabled: 1}], config: {download.use_deltarpm: true}}

bootcmd: [[mkdir, -p, /run/a]]
runcmd: [echo done, [touch, /b]]
write_files:
  - {path: /etc/a, content: YQ==, encoding: b64, permissions: "0600", owner: "dev:dev", append: true, defer: true}
  - {path: /etc/b, source: {uri: "http://files.example.com/b", headers: {Accept: text/plain}}}

output: {all: "| tee -a /var/log/cloud-init-output.log", init: [">> /a", "&1"]}
phone_home: {url: "http://home.example.com/$INSTANCE_ID", post: [instance_id], tries: 3}
final_message: up after $UPTIME seconds
power_state: {mode: reboot, delay: now, timeout: 5, condition: [test, -e, /b]}
vendor_data: {enabled: true, prefix: [nice]}
vendor_data2: {enabled: false}

cloud_init_modules: [bootcmd, write-files, set_hostname, update_etc_hosts, resolv_conf, ca-certs, rsyslog, users-groups, ssh, set-passwords]
cloud_config_modules: [snap, ssh-import-id, keyboard, locale, apt-configure, yum-add-repo, zypper-add-repo, ntp, timezone, runcmd]
cloud_final_modules:
  [[scripts-user, always], package-update-upgrade-install, write-files-deferred, phone-home, final-message, power-state-change]

reporting: {hook: {type: webhook, endpoint: "https://example.com/events", timeout: 5, retries: 1, consumer_key: a, consumer_secret: b, token_key: c, token_secret: d}}

landfall:
  coder: {url: "https://coder.example.com", token: t, log_tail: true}
  on_preemption: drain
  deadline: 20m
  random_is_blank: true
  volumes:
    - {name: home, device: scsi-0DO_Volume_home, path: /home/dev, owner: dev, format: ext4, options: [noatime], optional: false, encrypt: {key_file: /run/key}}
    - {name: scratch, devices: [ephemeral], path: /scratch, encrypt: {key_command: [cat, /run/key]}}
  secrets: [{name: npm, command: [vault, read, npm]}, {name: git, file: /run/git-token}]
  steps:
    - {name: tools, run: ./install, secrets: {TOKEN: npm}, dir: /opt, env: {LEVEL: 2}, timeout: 10m, retries: 2}
    - {name: dotfiles, run: [make], user: dev, per: volume, volume: home, on_interrupt: fail, background: true}
  overrides: {cloud-config/write_files: {per: change, background: false, timeout: 1m, retries: 1}}
  checks: [{name: editor, http: "http://127.0.0.1:8080/healthz", timeout: 5s}]
  teardown: [{name: push, run: git push, user: dev, timeout: 1m}]
  controller: {domain: dev.example.com, addresses: ["ctl.example.com:7443"], token: TOKEN, allow: [logs]}
