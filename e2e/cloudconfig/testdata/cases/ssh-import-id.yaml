#cloud-config
# prepare: ssh-keygen -q -t ecdsa -b 521 -N '' -f /etc/ssh/ssh_host_ecdsa_key
# stub: ssh-import-id
# shows: ada: ssh-import-id gh:ada lp:ada
# shows: host key: 256 (ECDSA)
ssh_import_id: [gh:someone]
users:
  - {name: ada, ssh_import_id: [gh:ada, lp:ada]}
  - default
