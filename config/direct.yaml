# yaml-language-server: $schema=topology.schema.json
# Three servers, each cabled straight to a port of the box, with no switch for data. Each cable is a
# subnet, whose other address is the server's: 198.18.1.2/30 at the far end of p1. The workers find
# their port themselves, and join over the management network.
# Make the tenant's token beside this file:
#   (umask 077; openssl rand -hex 32 > vision.token)
version: 1
control:
  listen: 198.18.0.100:7400
  state_dir: /var/lib/sumbox
dataplane:
  cores: [1, 2, 3]
  memory: 1GiB

x-cable: &cable
  driver: pci
  mtu: 9000
  multicast: off  # a cable has one listener
ports:
  - {<<: *cable, name: p1, device: "0000:3b:00.0", address: 198.18.1.1/30}
  - {<<: *cable, name: p2, device: "0000:3b:00.1", address: 198.18.2.1/30}
  - {<<: *cable, name: p3, device: "0000:3b:00.2", address: 198.18.3.1/30}

tenants:
  - {name: vision, token_file: vision.token}
