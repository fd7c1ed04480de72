#cloud-config
# shows: sudo for debian: (ALL) NOPASSWD: ALL
# shows: /home/debian/.ssh/authorized_keys: ssh-ed25519 AAAAplatform platform
# shows: host key: 3072 (RSA)
# shows: hostname: from-platform
ssh_authorized_keys:
  - ssh-ed25519 AAAAfirst first key
  - no-pty,from="10.0.0.0/8" ssh-rsa AAAAsecond
