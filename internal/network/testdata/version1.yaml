network:
  version: 1
  config:
    - type: physical
      name: wan
      mac_address: 52:54:00:00:00:01
      mtu: 1400
      subnets:
        - {type: static, address: 192.0.2.50, netmask: 255.255.255.0, gateway: 192.0.2.1}
        - type: static6
          address: 2001:db8::50/64
          gateway: fe80::1
          routes:
            - {network: "2001:db8:5::", prefix: 48, gateway: "2001:db8::2", metric: 7}
    - {type: physical, name: port1, mac_address: "52:54:00:00:00:02"}
    - {type: physical, name: port2, mac_address: "52:54:00:00:00:03"}
    - {type: physical, name: lan, mac_address: "52:54:00:00:00:04"}
    - type: bond
      name: bond0
      bond_interfaces: [port1, port2]
      params: {bond-mode: 1, bond-miimon: 100, bond-primary: port2}
      subnets: [{type: dhcp, metric: 200}]
    - type: vlan
      name: storage
      vlan_link: bond0
      vlan_id: 12
      subnets: [{type: static, address: 198.51.100.50/24}]
    - type: bridge
      name: br0
      bridge_interfaces: [lan]
      params: {bridge_stp: off, bridge_fd: 0, bridge_bridgeprio: 4096}
      subnets:
        - type: static
          address: 203.0.113.50/32
          routes: [{network: 10.8.0.0, netmask: 255.255.0.0, gateway: 203.0.113.1}]
    - {type: nameserver, address: [192.0.2.1], search: fleet.test}
    - {type: route, destination: 10.9.0.0/16, gateway: 192.0.2.9}
