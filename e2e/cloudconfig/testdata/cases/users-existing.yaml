#cloud-config
# prepare: useradd -m -s /bin/sh old && echo 'old:before' | chpasswd
# prepare: install -d -o old -g old -m 700 /home/old/.ssh
# prepare: printf '# kept\nssh-rsa AAAAold old\nssh-rsa AAAAsame before\n' >/home/old/.ssh/authorized_keys && chown old: /home/old/.ssh/authorized_keys
# shows: password of old: !another
# shows: /home/old/.ssh/authorized_keys: ssh-rsa AAAAsame after
# shows: password of root: open sesame
users:
  - {name: old, shell: /bin/bash, groups: [adm], ssh_authorized_keys: [ssh-rsa AAAAsame after, ssh-rsa AAAAnew]}
  - {name: root, lock_passwd: false, hashed_passwd: "@HASH@"}
