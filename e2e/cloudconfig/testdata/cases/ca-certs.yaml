#cloud-config
# shows: trusted authorities: 1
# shows: file: /usr/local/share/ca-certificates/cloud-init-ca-cert-1.crt 644
ca_certs:
  remove_defaults: true
  trusted: [@AUTHORITY@]
