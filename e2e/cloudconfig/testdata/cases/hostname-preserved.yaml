#cloud-config
# differs: `preserve_hostname` in user-data
# - hostname: from-platform
# - file: /etc/hostname 644 root:root
# - /etc/hostname: from-platform
# + hostname: from-image
# prepare: echo from-image >/etc/hostname
# shows: hostname: from-image
# shows: link: /etc/localtime -> /usr/share/zoneinfo/Asia/Tokyo
preserve_hostname: true
hostname: unused
timezone: Asia/Tokyo
