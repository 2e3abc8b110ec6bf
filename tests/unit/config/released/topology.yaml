# Every key of release 0.1.0, each away from its default. Never change this file.
version: 1
x-jumbo: &jumbo {mtu: 9000, rate: 100gbit}
control:
  listen: 198.18.0.100:7500
  admin_socket: /run/box/admin.sock
  auth: none
  max_connections: 500
  metrics: 127.0.0.1:7501
  state_dir: state
dataplane:
  cores: [2, 3]
  scheduling: polling
  memory: 3GiB
reduce:
  engine: cuda
  devices: [1, 0]
ports:
  - name: nic
    driver: pci
    device: 0000:3b:00.1
    address: 198.18.0.200/24
    <<: *jumbo
    udp_port: 8000
    multicast: on
    gateway: 198.18.0.254
    vlan: 100
    dscp: 46
  - {name: xdp, driver: af_xdp, device: eth1, address: 198.18.1.200/24, mtu: 3000}
  - {name: packet, driver: af_packet, device: eth2, address: 198.18.2.200/23, multicast: off}
  - {name: memory, driver: memif, device: /run/box/memif.sock, address: 198.18.4.200/24}
  - {name: kernel, driver: socket, address: 198.18.5.200, multicast: auto}
servers:
  - name: gpu01
    links:
      - {address: 198.18.0.1, rate: 25gbit}
      - {address: 198.18.1.1, rate: 2.5gbit}
tenants:
  - name: vision
    token_file: vision.token
    weight: 2.5
    min: 1gbit
    max: 8gbit
    max_memory: 2GiB
    max_groups: 7
    max_connections: 70
  - {name: speech, token: hunter2}
