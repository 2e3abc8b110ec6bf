# yaml-language-server: $schema=topology.schema.json
# A box on one ordinary interface. The port shares the interface and its address with the kernel,
# which keeps ssh, ping and the control connection.
# Make the tenant's token beside this file:
#   (umask 077; openssl rand -hex 32 > vision.token)
version: 1
control:
  listen: 198.18.0.100:7400
  state_dir: /var/lib/sumbox
dataplane:
  cores: [1]  # at least as many as the interface has channels: ethtool -L eth0 combined 1
ports:
  - name: p0
    driver: af_xdp
    device: eth0
    address: 198.18.0.100/24  # eth0's own
    mtu: 1500                 # up to 3000, if eth0's is that high
tenants:
  - {name: vision, token_file: vision.token}
