#cloud-config
# shows: order: 1 the given key
# shows: sshd: hostcertificate /etc/ssh/ssh_host_ed25519_key-cert.pub
# shows: /root/.ssh/authorized_keys: command="echo debian root" ssh-ed25519
disable_root_opts: command="echo $USER $DISABLE_USER"
ssh_keys:
  ed25519_private: @HOST_KEY@
  ed25519_certificate: @HOST_CERTIFICATE@
runcmd:
  - grep -q "@HOST_PUBLIC@" /etc/ssh/ssh_host_ed25519_key.pub && echo the given key >>/var/tmp/order
