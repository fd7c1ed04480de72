#cloud-config
# shows: /etc/rsyslog.d/20-cloud-config.conf: auth.* @@192.0.2.1:10514 # central
# shows: order: 1 reloaded
rsyslog:
  configs:
    - "*.emerg /var/log/emergencies"
    - {filename: 30-own.conf, content: "mail.* /var/log/own"}
  remotes:
    central: auth.* @@192.0.2.1:10514
    plain: 192.0.2.1
  service_reload_command: [sh, -c, echo reloaded >>/var/tmp/order]
