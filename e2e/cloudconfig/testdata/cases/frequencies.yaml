#cloud-config
# boots: 2
# prepare: mkdir -p /var/lib/cloud/scripts/per-once && printf '#!/bin/sh\necho once >>/var/tmp/order\n' | install /dev/stdin /var/lib/cloud/scripts/per-once/a
# shows: order: 1 bootcmd i-test
# shows: order: 9 runcmd
cloud_final_modules: [scripts-per-once, scripts-per-boot, scripts-per-instance, [scripts-user, always], final-message]
bootcmd:
  - echo bootcmd $INSTANCE_ID >>/var/tmp/order
  - [cloud-init-per, once, mark, sh, -c, echo bootcmd once >>/var/tmp/order]
write_files:
  - {path: /var/lib/cloud/scripts/per-boot/b, permissions: "0755", content: "#!/bin/sh\necho boot >>/var/tmp/order"}
  - {path: /var/lib/cloud/scripts/per-instance/c, permissions: "0755", content: "#!/bin/sh\necho instance >>/var/tmp/order"}
runcmd: [echo runcmd >>/var/tmp/order]
