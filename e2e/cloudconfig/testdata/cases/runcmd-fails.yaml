#cloud-config
# boots: 2
# differs: Failures after a reboot
# - result: status: done
# + result: status: error
# shows: order: 1 before
runcmd:
  - set -e
  - echo before >>/var/tmp/order
  - "false"
  - echo after >>/var/tmp/order
