resource "landfall_secret" "home_key" {
  name     = "home-key"
  node     = "dev-1"
  generate = true
}

variable "registry_token" {
  default   = "example"
  ephemeral = true
}

resource "landfall_secret" "registry" {
  name             = "registry"
  group            = "runners"
  value_wo         = var.registry_token
  value_wo_version = 1
}
