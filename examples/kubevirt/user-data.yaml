#cloud-config
users:
  - {name: dev, shell: /bin/bash}
write_files:
  - path: /etc/systemd/system/app.service
    content: |
      [Unit]
      Description=An application with a token
      RequiresMountsFor=/home/dev
      PartOf=landfall-volumes.target

      [Service]
      User=dev
      Environment=APP_TOKEN=${app_token}
      # Put the application here.
      ExecStart=/bin/sleep infinity
landfall:
  volumes:
    - {name: home, device: workspace-home, path: /home/dev, owner: dev, format: ext4}
  overrides:
    cloud-config/write_files: {per: change}
  steps:
    - name: app
      run: systemctl daemon-reload && systemctl restart app.service
      per: boot
  checks:
    - {name: app, unit: app.service}
  controller:
    domain: ${domain}
    token: ${token}
