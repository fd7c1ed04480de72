#cloud-config
# prepare: printf '[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n' >/usr/lib/systemd/system/console-setup.service
# prepare: echo de_DE ISO-8859-1 >>/etc/locale.gen
# shows: /etc/locale.conf: LANG=de_DE
# shows: /etc/default/keyboard: XKBVARIANT="nodeadkeys"
locale: de_DE
keyboard: {layout: de, variant: nodeadkeys, options: "compose:rwin"}
