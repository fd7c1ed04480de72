#cloud-config
users:
  - name: ubuntu
    groups: [adm, sudo]
    shell: /bin/bash
    lock_passwd: true
    sudo: ["ALL=(ALL) NOPASSWD:ALL"]
output:
  all: "| tee -a /var/log/cloud-init-output.log"
bootcmd:
  - install -D -m 0644 /dev/null /var/lib/juju/nonce.txt
runcmd:
  - set -xe
  - unit=jujud-machine-0.service
  - |
    cat > /etc/systemd/system/$unit <<'EOF'
    [Service]
    ExecStart=/bin/sleep infinity
    [Install]
    WantedBy=multi-user.target
    EOF
  - systemctl enable --now $unit
