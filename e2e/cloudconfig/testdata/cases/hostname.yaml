#cloud-config
# shows: hostname: box
# shows: /etc/hosts: 127.0.1.1 box.example.com box
hostname: box.example.com
manage_etc_hosts: true
