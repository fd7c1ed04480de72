#cloud-config
landfall:
  deadline: 10m
  steps:
    - name: set-up
      run: install -d -o www-data /srv/app
      timeout: 5m
  controller:
    domain: ${domain}
    token: ${token}
