# The same network as version1.yaml.
ethernets:
  uplink:
    match: {macaddress: "52:54:00:00:00:01"}
    set-name: wan
    mtu: 1400
    dhcp4: no
    addresses: [192.0.2.50/24, "2001:db8::50/64"]
    gateway4: 192.0.2.1
    routes:
      - {to: default, via: "fe80::1"}
      - {to: "2001:db8:5::/48", via: "2001:db8::2", metric: 7}
      - {to: 10.9.0.0/16, via: 192.0.2.9}
    <<: &dns
      nameservers: {addresses: [192.0.2.1], search: [fleet.test]}
  first: {match: {macaddress: "52:54:00:00:00:02"}, set-name: port1}
  second: {match: {macaddress: "52:54:00:00:00:03"}, set-name: port2}
  third: {match: {macaddress: "52:54:00:00:00:04"}, set-name: lan}
bonds:
  bond0:
    interfaces: [first, second]
    parameters: {mode: active-backup, mii-monitor-interval: 0.1s, primary: second}
    dhcp4: yes
    dhcp4-overrides: {route-metric: 200}
vlans:
  storage: {link: bond0, id: 12, addresses: [198.51.100.50/24], <<: *dns}
bridges:
  br0:
    interfaces: [third]
    parameters: {stp: false, forward-delay: 0, priority: 4096}
    addresses: [203.0.113.50/32]
    routes: [{to: 10.8.0.0/16, via: 203.0.113.1, on-link: true}]
    <<: *dns
