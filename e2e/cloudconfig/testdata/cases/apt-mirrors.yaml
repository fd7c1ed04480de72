#cloud-config
# shows: debian.sources: URIs: http://192.0.2.1/primary
# shows: debian.sources: Suites: trixie trixie-updates
apt:
  preserve_sources_list: false
  disable_suites: [backports]
  primary:
    - {arches: [s390x], uri: http://192.0.2.1/other}
    - {arches: [default], search: [http://nowhere.fleet.test/debian, http://192.0.2.1/primary]}
  security:
    - {arches: [default], uri: http://192.0.2.1/security}
