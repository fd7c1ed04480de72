#cloud-config
# reboots
# shows: order: 3 condition
# shows: order: 4 boot
bootcmd: [echo boot >>/var/tmp/order]
runcmd: [echo runcmd >>/var/tmp/order]
power_state:
  mode: reboot
  message: Going down
  condition: echo condition >>/var/tmp/order
