#cloud-config
# prepare: sed -i '/^Include/d' /etc/ssh/sshd_config
# shows: password of root: open sesame, valid
# shows: sshd: passwordauthentication no
ssh_pwauth: false
chpasswd:
  expire: False
  list: |
    root:open sesame
    debian:@HASH@
