#cloud-config
# shows: password of debian: open sesame, expired
# shows: sshd: passwordauthentication no
password: open sesame
ssh_pwauth: no
