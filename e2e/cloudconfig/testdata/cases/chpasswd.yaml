#cloud-config
# shows: password of ada: open sesame, expired
# shows: password of cy: another, expired
# shows: 50-cloud-init.conf: PasswordAuthentication yes
users: [ada, bob, cy]
ssh_pwauth: true
chpasswd:
  users:
    - {name: ada, password: open sesame, type: text}
    - {name: bob, password: "@HASH@"}
    - {name: cy, type: RANDOM}
