#cloud-config
# shows: /root/.ssh/authorized_keys: ssh-ed25519 AAAAmine
# shows: host key: 256 (ED25519)
disable_root: false
allow_public_ssh_keys: false
ssh_authorized_keys: [ssh-ed25519 AAAAmine]
ssh_genkeytypes: [ed25519]
ssh_quiet_keygen: true
