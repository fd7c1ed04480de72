#cloud-config
# shows: /home/ada/.ssh/authorized_keys: ssh-ed25519 AAAAada
# shows: password of ada: open sesame, valid
users:
  - name: ada
    primary-group: users
    lock-passwd: no
    plain-text-passwd: open sesame
    ssh-authorized-keys:
      - ssh-ed25519 AAAAada
    groups: {adm: null}
