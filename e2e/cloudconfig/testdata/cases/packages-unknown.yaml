#cloud-config
# shows: result: status: error
# shows: package: test-tool 2.0 ii
# shows: order: 1 runcmd
packages: [no-such-package, test-tool]
runcmd: [echo runcmd >>/var/tmp/order]
