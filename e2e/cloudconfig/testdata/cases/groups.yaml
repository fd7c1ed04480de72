#cloud-config
# differs: Members of groups
# - groups of ada: ada
# + groups of ada: ada builders
# shows: groups of root: admins root
groups:
  - admins: [root]
  - builders: [ada]
  - empty
users: [ada]
