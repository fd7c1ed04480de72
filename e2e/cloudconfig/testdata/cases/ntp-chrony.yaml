#cloud-config
# differs: Time clients' settings
# - /etc/chrony/chrony.conf: keyfile /etc/chrony/chrony.keys
# - /etc/chrony/chrony.conf: maxupdateskew 100.0
# shows: package: chrony 9.0 ii
# shows: /etc/chrony/chrony.conf: pool 3.debian.pool.ntp.org iburst
# shows: /etc/chrony/chrony.conf: allow 10.0.0.0/8
ntp:
  ntp_client: chrony
  peers: [peer.example.com]
  allow: [10.0.0.0/8]
