#cloud-config
# boots: 2
# shows: hostname: by-hand
hostname: box
runcmd:
  - echo by-hand >/etc/hostname
