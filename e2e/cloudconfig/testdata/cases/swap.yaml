#cloud-config
# differs: Swap files
# - order: 1 root: swapon -a
# + order: 1 root: swapon -- /swap.test
# stub: swapon
# shows: /etc/fstab: /swap.test none swap sw 0 0
# shows: order: 2 600 16777216 swap
swap: {filename: /swap.test, size: 16M}
runcmd:
  - echo $(stat -c '%a %s' /swap.test) $(blkid -p -o value -s TYPE /swap.test) >>/var/tmp/order
