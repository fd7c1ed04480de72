#cloud-config
# A developer workspace as such templates are usually written, down to the uid= and
# gid= options that ext4, XFS and btrfs all reject.
hostname: $NODE
users:
  - name: dev
    groups: sudo
    sudo: ["ALL=(ALL) NOPASSWD:ALL"]
    shell: /bin/bash
    ssh_authorized_keys: [$KEY]
packages: [toolbox]
mounts:
  - ["LABEL=workspace", /home/dev, auto, "defaults,uid=1000,gid=1000"]
write_files:
  - path: /opt/editor/start
    permissions: "0755"
    encoding: b64
    # Writes to /run/editor/mount which filesystem its home is on, and stays up.
    content: IyEvYmluL3NoCmZpbmRtbnQgLW5vIFRBUkdFVCAtVCAiJEhPTUUiID4vcnVuL2VkaXRvci9tb3VudApleGVjIHNsZWVwIGluZmluaXR5Cg==
  - path: /etc/systemd/system/editor.service
    content: |
      [Unit]
      Wants=network-online.target
      After=network-online.target

      [Service]
      User=dev
      RuntimeDirectory=editor
      ExecStart=/opt/editor/start

      [Install]
      WantedBy=multi-user.target
runcmd:
  - chown dev:dev /home/dev
  - echo runcmd $(toolbox) >>/var/log/work
  - systemctl enable --now editor
landfall:
  steps:
    - {name: first, run: echo first >>/var/log/work}
    - {name: second, run: echo second >>/var/log/work}
    - {name: set-up, user: dev, per: volume, volume: home-dev, run: hostname >>~/set-up}
  controller: {domain: $DOMAIN, token: $TOKEN}
