packer {
  required_plugins {
    digitalocean = {
      source  = "github.com/digitalocean/digitalocean"
      version = "~> 1.4"
    }
  }
}

variable "deb" {
  type        = string
  description = "The path of the landfall package."
}

source "digitalocean" "debian" {
  image         = "debian-13-x64"
  region        = "ams3"
  size          = "s-1vcpu-1gb"
  ssh_username  = "root"
  snapshot_name = "landfall-debian-13"
}

build {
  sources = ["source.digitalocean.debian"]

  provisioner "file" {
    source      = var.deb
    destination = "/tmp/landfall.deb"
  }

  provisioner "file" {
    source      = "${path.root}/config.yaml"
    destination = "/tmp/landfall.yaml"
  }

  # /run is in memory, so the user-data never reaches the disk.
  provisioner "file" {
    source      = "${path.root}/user-data.yaml"
    destination = "/run/user-data.yaml"
  }

  provisioner "shell" {
    script           = "${path.root}/install.sh"
    environment_vars = ["USER_DATA=/run/user-data.yaml"]
  }
}
