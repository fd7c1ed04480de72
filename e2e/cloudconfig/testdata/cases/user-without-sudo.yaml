#cloud-config
# shows: groups of ops: ops
user: {name: ops, sudo: null, groups: null}
