#cloud-config
# shows: user: ada:1500:staffers:Ada L:/srv/people/ada:/bin/bash
# shows: sudo for bob: (root) /usr/bin/id
# shows: user: daemon1:system:
groups: [staffers]
users:
  - name: ada
    gecos: Ada L
    uid: 1500
    homedir: /srv/people/ada
    primary_group: staffers
    groups: users, wheels
    shell: /bin/bash
    sudo: ALL=(ALL) NOPASSWD:ALL
    expiredate: "2099-01-02"
    inactive: "5"
    ssh_authorized_keys: [ssh-ed25519 AAAAada ada]
  - default
  - name: bob
    no_user_group: true
    no_log_init: true
    groups: [adm]
    sudo: ["ALL=(root) /usr/bin/id", "ALL=(ada) NOPASSWD: /bin/ls"]
    doas: [permit nopass bob as root]
  - name: daemon1
    system: true
  - name: homeless
    no_create_home: true
    sudo: false
  - plain
