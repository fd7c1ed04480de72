#cloud-config
# prepare: rm /etc/skel/.bash* && echo skel >/etc/skel/.profile
# differs: Files of new users
# - result: status: error
# + result: status: done
# - file: /home/ada 755 root:root
# + file: /home/ada 700 ada:ada
# + file: /home/ada/notes 644 ada:ada
# + /home/ada/notes: 1:hello
# + file: /home/ada/.profile 644 ada:ada
# + /home/ada/.profile: 90fd16337d652885
# shows: /home/ada/notes: 1:hello
users: [ada]
write_files:
  - {path: /home/ada/notes, content: hello, owner: "ada:ada"}
