#cloud-config
# reboots
# shows: order: 3 runcmd
bootcmd: [echo boot >>/var/tmp/order]
packages: [test-kernel]
package_reboot_if_required: true
runcmd: [echo runcmd >>/var/tmp/order]
