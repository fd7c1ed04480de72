#cloud-config
# differs: Locales
# - result: status: error
# + result: status: done
# + locale: de_DE
# + locale: de_DE.iso88591
# + file: /etc/locale.conf 644 root:root
# + /etc/locale.conf: LANG=de_DE.ISO-8859-1
# + file: /etc/locale.gen 644 root:root
# + /etc/locale.gen: de_DE ISO-8859-1
# shows: locale: de_DE
locale: de_DE.ISO-8859-1
