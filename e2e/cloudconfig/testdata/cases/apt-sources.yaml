#cloud-config
# stub: add-apt-repository
# shows: file: /etc/apt/trusted.gpg.d/fetched.gpg 644
# shows: /etc/apt/sources.list.d/own.list: deb [trusted=yes signed-by=/etc/apt/cloud-init.gpg.d/own.gpg]
# shows: debconf: * test-app/colour: blue
# shows: add-apt-repository --no-update ppa:team/tools
apt:
  preserve_sources_list: true
  conf: |
    APT::Get::Show-Versions "true";
  https_proxy: http://192.0.2.1:3128
  ftp_proxy: http://192.0.2.1:3129
  debconf_selections:
    colours: test-app test-app/colour string blue
  sources:
    own:
      source: deb [trusted=yes signed-by=$KEY_FILE] @REPOSITORY@/own/.. ./
      key: @REPOSITORY_KEY@
    fetched.list:
      keyid: F5FC9B56792523F28BBB81B525641DFE7ED895A6
      keyserver: hkp://192.0.2.1
    renamed:
      source: "# deb http://192.0.2.1/ $RELEASE main"
      filename: other
    ppa:
      source: ppa:team/tools
