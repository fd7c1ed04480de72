#cloud-config
# shows: package: test-app 1.0 ii
# shows: package: test-tool 2.0 ii
# shows: order: 2 runcmd
packages:
  - [test-app, "1.0"]
  - apt: [test-tool]
runcmd: [echo runcmd >>/var/tmp/order]
