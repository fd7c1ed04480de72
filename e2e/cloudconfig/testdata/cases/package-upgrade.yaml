#cloud-config
# prepare: mkdir -p /tmp/p/DEBIAN && printf 'Package: test-tool\nVersion: 1.0\nArchitecture: all\nMaintainer: t\nDescription: t\n' >/tmp/p/DEBIAN/control
# prepare: dpkg-deb -b /tmp/p /tmp/p.deb && dpkg -i /tmp/p.deb
# shows: package: test-tool 2.0 ii
apt_update: true
apt_upgrade: true
package_reboot_if_required: true
