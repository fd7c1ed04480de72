#cloud-config
# shows: cloud-init.conf: NTP=ntp.example.com 192.0.2.1 pool.example.com
ntp:
  servers: [ntp.example.com, 192.0.2.1]
  pools: [pool.example.com]
