#cloud-config
# shows: user: ops:1000
user: {name: ops, sudo: null}
