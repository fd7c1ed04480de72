#cloud-config
# shows: /etc/own-ntp.conf: use b.example.com
ntp:
  ntp_client: systemd-timesyncd
  servers: [a.example.com, b.example.com]
  config:
    confpath: /etc/own-ntp.conf
    template: |
      ## template:jinja
      {% for server in servers %}
      use {{ server }}
      {% endfor %}
