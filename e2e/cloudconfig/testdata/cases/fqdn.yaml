#cloud-config
# shows: hostname: long.example.com
# shows: /etc/hosts: 127.0.1.1 long.example.com short
hostname: short
fqdn: long.example.com
prefer_fqdn_over_hostname: true
manage_etc_hosts: localhost
