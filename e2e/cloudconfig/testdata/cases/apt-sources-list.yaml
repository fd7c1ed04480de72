#cloud-config
# shows: /etc/apt/sources.list: deb http://192.0.2.1/primary trixie main
apt:
  preserve_sources_list: false
  disable_suites: [$RELEASE-updates]
  primary: [{arches: [default], uri: http://192.0.2.1/primary}]
  sources_list: |
    deb $MIRROR $RELEASE main
    deb $PRIMARY $RELEASE-updates main
    deb $SECURITY $RELEASE-security main
