#cloud-config
users:
  - default
  - {name: dev, shell: /bin/bash}
packages: [git, build-essential]
landfall:
  steps:
    - {name: git-defaults, per: image, after: [packages], run: git config --system init.defaultBranch main}
    - {name: project, user: dev, run: git init project}
