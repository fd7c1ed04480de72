resource "landfall_config" "ws" {
  node     = landfall_node.ws.name
  triggers = { node = landfall_node.ws.id }
  content = yamlencode({
    landfall = {
      steps  = [{ name = "motd", run = "echo Welcome >/etc/motd", per = "change" }]
      checks = [{ name = "ssh", tcp = "127.0.0.1:22" }]
    }
  })
}

resource "landfall_config" "runners" {
  group   = landfall_group_token.runners.name
  content = yamlencode({ landfall = { steps = [{ name = "tools", run = "apt-get install -y git" }] } })
}
