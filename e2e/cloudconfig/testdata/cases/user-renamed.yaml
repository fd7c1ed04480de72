#cloud-config
# shows: /home/ops/.ssh/authorized_keys: ssh-ed25519 AAAAplatform platform
# shows: Please login as the user \"ops\" rather than the user \"guest\"
user: {name: ops, shell: /bin/sh}
users:
  - {name: guest, ssh_redirect_user: true}
