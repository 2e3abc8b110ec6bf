# A box on one ordinary interface, for a network on which every host is trusted.
version: 1
control:
  listen: 198.18.0.100:7400
  auth: none
ports:
  - name: p0
    driver: af_packet
    device: eth1
    address: 198.18.0.200/24  # the port's own: the kernel must not have it too
    mtu: 9000
