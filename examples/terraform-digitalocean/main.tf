terraform {
  required_version = ">= 1.4"
  required_providers {
    digitalocean = { source = "digitalocean/digitalocean", version = "~> 2.0" }
    external     = { source = "hashicorp/external", version = "~> 2.0" }
  }
}

variable "image" {
  type        = string
  description = "The id of a snapshot with Landfall."
}

variable "domain" {
  type        = string
  description = "The domain whose SRV records name the controllers."
}

variable "ssh_key" {
  type        = string
  description = "The public key of the workspace's user."
}

variable "name" {
  type    = string
  default = "workspace"
}

variable "region" {
  type    = string
  default = "ams3"
}

variable "running" {
  type    = bool
  default = true
}

resource "digitalocean_volume" "home" {
  name   = "${var.name}-home"
  region = var.region
  size   = 20

  lifecycle {
    prevent_destroy = true
  }
}

# Its id is new for each droplet, and so is the token that is made from it.
resource "terraform_data" "machine" {
  count            = var.running ? 1 : 0
  triggers_replace = [var.name, var.image, var.domain, var.ssh_key, filesha256("${path.module}/user-data.yaml.tftpl")]
}

data "external" "join" {
  count   = length(terraform_data.machine)
  program = ["${path.module}/join-token.sh", var.name, terraform_data.machine[0].id]
}

resource "digitalocean_droplet" "workspace" {
  count      = length(terraform_data.machine)
  name       = var.name
  region     = var.region
  image      = var.image
  size       = "s-2vcpu-4gb"
  volume_ids = [digitalocean_volume.home.id]

  user_data = sensitive(templatefile("${path.module}/user-data.yaml.tftpl", {
    volume  = digitalocean_volume.home.name
    domain  = var.domain
    token   = data.external.join[0].result.token
    ssh_key = var.ssh_key
  }))

  lifecycle {
    ignore_changes       = [user_data]
    replace_triggered_by = [terraform_data.machine[0]]
  }
}

resource "terraform_data" "ready" {
  count            = length(terraform_data.machine)
  triggers_replace = digitalocean_droplet.workspace[0].id

  provisioner "local-exec" {
    command     = "landfall-controller wait \"$NODE\" --timeout 15m"
    environment = { NODE = var.name }
  }
}

# Apart from the wait, because Terraform runs no destroy provisioner of a resource that failed.
resource "terraform_data" "drain" {
  count            = length(terraform_data.machine)
  input            = var.name
  triggers_replace = digitalocean_droplet.workspace[0].id

  provisioner "local-exec" {
    when        = destroy
    command     = "landfall-controller drain \"$NODE\" --force --timeout 2m"
    environment = { NODE = self.input }
    # A droplet that is already dead must not block its own removal.
    on_failure = continue
  }
}

output "address" {
  value      = one(digitalocean_droplet.workspace[*].ipv4_address)
  depends_on = [terraform_data.ready]
}
