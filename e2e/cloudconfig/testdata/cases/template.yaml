## template: jinja
#cloud-config
# shows: /opt/facts: 1:i-test on from-platform
write_files:
  - path: /opt/facts
    content: "{{ v1.instance_id }} on {{ v1.local_hostname }}"
