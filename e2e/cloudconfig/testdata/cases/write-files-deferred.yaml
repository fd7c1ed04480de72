#cloud-config
# shows: file: /home/ada/.config/app/settings 600 ada:ada
# shows: /opt/test-app.conf: 2:added
users: [ada]
packages: [test-app]
write_files:
  - {path: /home/ada/.config/app/settings, content: mine, owner: "ada:ada", permissions: "0600", defer: true}
  - {path: /opt/test-app.conf, content: "added\n", append: true, defer: true}
