landfall:
  deadline: 20m
  checks:
    - name: jujud
      run: systemctl is-active 'jujud-machine-*.service'
  controller:
    domain: ${domain}
    token: ${token}
