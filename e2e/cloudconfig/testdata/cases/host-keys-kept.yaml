#cloud-config
# prepare: ssh-keygen -q -t ecdsa -b 521 -N '' -f /etc/ssh/ssh_host_ecdsa_key
# prepare: echo 'AuthorizedKeysFile /etc/ssh/keys/%u' >>/etc/ssh/sshd_config
# shows: host key: 521 (ECDSA)
# shows: /etc/ssh/keys/debian: ssh-ed25519 AAAAplatform
ssh_deletekeys: false
