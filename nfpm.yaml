# The landfall package. scripts/package sets the variables; scripts/install-files fills STAGE.
name: landfall
version: ${VERSION}
version_schema: none
arch: ${ARCH}
section: admin
priority: optional
maintainer: Landfall maintainers <maintainers@landfall.invalid>
license: Apache-2.0
description: |-
  Node agent that takes the place of cloud-init
  Landfall applies cloud-config, mounts data volumes before anything writes to
  them, runs bootstrap steps once and in order, and reports whether the machine
  is ready, and why not.

contents:
  - {src: "${STAGE}/usr", dst: /usr, expand: true}
  - {src: "${STAGE}/etc/needrestart/conf.d/landfall.conf", dst: /etc/needrestart/conf.d/landfall.conf, type: config, packager: deb, expand: true}
  - {dst: /etc/landfall, type: dir}
  - {dst: /etc/landfall/config.d, type: dir}
  - {dst: /etc/cloud, type: dir}
  - {dst: /etc/cloud/clean.d, type: dir}
  - {dst: /etc/cloud/cloud.cfg.d, type: dir}
  - {dst: /etc/cloud/templates, type: dir}
  - {src: "${STAGE}/changelog.gz", dst: /usr/share/doc/landfall/changelog.gz, packager: deb, expand: true}
  - {src: packaging/deb/copyright, dst: /usr/share/doc/landfall/copyright, packager: deb, file_info: {mode: 0644}}
  - {src: packaging/deb/landfall.lintian, dst: /usr/share/lintian/overrides/landfall, packager: deb, file_info: {mode: 0644}}
  - {src: LICENSE, dst: /usr/share/licenses/landfall/LICENSE, type: license, packager: rpm, file_info: {mode: 0644}}

deb:
  compression: gzip
rpm:
  buildhost: reproducible
  group: System/Base
  scripts:
    posttrans: packaging/rpm/landfall.posttrans

overrides:
  deb:
    depends: [systemd (>= 239), passwd]
    recommends: [e2fsprogs, fdisk, sudo]
    suggests:
      - btrfs-progs
      - cryptsetup-bin
      - lvm2
      - mdadm
      - xfsprogs
      # For agent bake and agent try.
      - qemu-utils
      - systemd-container
      # What came with cloud-init, and the network or user-data may need. A suggestion
      # installs nothing, but keeps "apt autoremove" from taking it.
      - cloud-guest-utils
      - dhcpcd-base
      - eject
      - gdisk
      - iproute2
      - isc-dhcp-client
      - locales
      - lsb-release
      - netcat-openbsd
      - netplan.io
      - procps
      - python3
      - ssh-import-id
      - udhcpc
    # Ubuntu ships the programs in cloud-init-base. The version meets any minimum that a
    # dependant sets.
    provides: [cloud-init (= 99), cloud-init-base (= 99)]
    # dpkg removes them in this order, and the others need one exact version of the last.
    conflicts: &cloud-init [cloud-init, cloud-init-azure, cloud-init-cloud-sigma, cloud-init-smart-os, cloud-init-base]
    replaces: *cloud-init
    scripts:
      preinstall: packaging/deb/landfall.preinst
      postinstall: packaging/deb/landfall.postinst
      preremove: packaging/deb/landfall.prerm
      postremove: packaging/deb/landfall.postrm
  rpm:
    provides: [cloud-init = 99]
    conflicts: [cloud-init]
    replaces: [cloud-init]
    depends: [systemd >= 239, shadow-utils, util-linux]
    recommends: [e2fsprogs, policycoreutils, sudo, xfsprogs]
    suggests: [cryptsetup, lvm2, mdadm, qemu-img, systemd-container]
    scripts:
      preinstall: packaging/rpm/landfall.pre
      postinstall: packaging/rpm/landfall.post
      preremove: packaging/rpm/landfall.preun
