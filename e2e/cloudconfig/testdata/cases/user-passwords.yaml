#cloud-config
# shows: password of hashed: open sesame, valid
# shows: password of locked: !open sesame, valid
# shows: password of none: !, valid
users:
  - {name: hashed, passwd: "@HASH@", lock_passwd: false}
  - {name: locked, hashed_passwd: "@HASH@"}
  - {name: plain, plain_text_passwd: open sesame, lock_passwd: false}
  - {name: none, lock_passwd: false}
