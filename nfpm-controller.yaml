# The landfall-controller package; see nfpm.yaml.
name: landfall-controller
version: ${VERSION}
version_schema: none
arch: ${ARCH}
section: admin
priority: optional
maintainer: Landfall maintainers <maintainers@landfall.invalid>
license: Apache-2.0
description: |-
  Controller for machines that run the Landfall agent
  It accepts the agents' tunnels, says which machines are ready and what the
  others are waiting for, and lets an operator read logs and drain a machine.

contents:
  - {src: "${STAGE}/usr", dst: /usr, expand: true}
  - {dst: /usr/share/landfall-controller, type: dir}
  - {src: "${STAGE}/changelog.gz", dst: /usr/share/doc/landfall-controller/changelog.gz, packager: deb, expand: true}
  - {src: packaging/deb/copyright, dst: /usr/share/doc/landfall-controller/copyright, packager: deb, file_info: {mode: 0644}}
  - {src: packaging/deb/controller.lintian, dst: /usr/share/lintian/overrides/landfall-controller, packager: deb, file_info: {mode: 0644}}
  - {src: LICENSE, dst: /usr/share/licenses/landfall-controller/LICENSE, type: license, packager: rpm, file_info: {mode: 0644}}

deb:
  compression: gzip
rpm:
  buildhost: reproducible
  group: System/Base

overrides:
  deb:
    depends: [systemd (>= 239)]
    scripts:
      postinstall: packaging/deb/controller.postinst
      preremove: packaging/deb/controller.prerm
      postremove: packaging/deb/controller.postrm
  rpm:
    depends: [systemd >= 239]
    scripts:
      postinstall: packaging/rpm/controller.post
      preremove: packaging/rpm/controller.preun
