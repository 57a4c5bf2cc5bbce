terraform {
  required_providers {
    # The name under which conda-forge installs it.
    openstack = { source = "registry.terraform.io/hashicorp/openstack" }
  }
}

provider "openstack" {}

variable "role" { default = "web" }
variable "public_key" {}

data "openstack_images_image_v2" "cirros" { name = "cirros" }
data "openstack_compute_flavor_v2" "chosen" { name = "m1.tiny" }
data "openstack_compute_availability_zones_v2" "all" {}

resource "openstack_compute_flavor_v2" "vector" {
  name        = "vector"
  vcpus       = 2
  ram         = 1024
  disk        = 5
  is_public   = true
  extra_specs = { "trait:HW_CPU_X86_AVX2" = "required" }
}

resource "openstack_compute_keypair_v2" "deploy" {
  name       = "deploy"
  public_key = var.public_key
}

resource "openstack_compute_servergroup_v2" "apart" {
  name     = "apart"
  policies = ["anti-affinity"]
}

resource "openstack_compute_instance_v2" "web" {
  count      = 2
  name       = "${var.role}-${count.index}"
  image_name = "cirros"
  flavor_id  = openstack_compute_flavor_v2.vector.id
  key_pair   = openstack_compute_keypair_v2.deploy.name
  user_data  = "#cloud-config"
  metadata   = { role = var.role }
  tags       = [var.role]
  scheduler_hints { group = openstack_compute_servergroup_v2.apart.id }
}

resource "openstack_compute_instance_v2" "worker" {
  name              = "worker"
  image_id          = data.openstack_images_image_v2.cirros.id
  flavor_id         = data.openstack_compute_flavor_v2.chosen.id
  availability_zone = data.openstack_compute_availability_zones_v2.all.names[0]
}

output "addresses" { value = openstack_compute_instance_v2.web[*].access_ip_v4 }
