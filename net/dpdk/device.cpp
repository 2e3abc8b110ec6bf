#include "net/dpdk/device.hpp"

#include <fmt/format.h>
#include <xdp/libxdp.h>

#include <algorithm>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "net/dpdk/eal.hpp"

namespace sumbox::dpdk {

Device::Device(const PortSettings& settings, const DevicePlan& plan, rte_mempool* pool)
    : description_(fmt::format("{} on {}", name_of(settings.driver), printable(settings.device))),
      fix_(plan.fix),
      receive_frames_(plan.ring_frames) {
  std::string arguments = plan.arguments;
  std::optional<xdp::Placeholder> placeholder;
  if (settings.driver == Driver::af_xdp) {
    libxdp_set_print(nullptr);  // or it writes remarks on its own workings to the terminal
    program_ = std::make_unique<xdp::Program>(settings, plan.udp_ports,
                                              is_host_address(settings.address.address));
    arguments += ",xdp_prog=" + placeholder.emplace(*plan.interface).path();
  } else if (settings.driver == Driver::memif) {
    relay_ = std::make_unique<MemifRelay>(
        plan.is_worker ? MemifRelay::Role::client : MemifRelay::Role::server, plan.socket_path);
    arguments = fmt::format("{},{}", arguments, relay_->device_arguments());
  }

  const std::set<int> other_sockets = list_raw_sockets();
  find(settings, arguments);
  make_queues(settings, plan, pool);
  std::set<int> sockets = list_raw_sockets();
  for (const int other : other_sockets) sockets.erase(other);
  if (sockets.size() == queue_count()) {
    for (const int socket : sockets) sockets_.emplace_back(socket);
  }

  if (program_) {
    placeholder.reset();
    check(sockets_.empty() ? -ENOTSOCK : 0, "find its sockets");
    for (size_t i = 0; i < sockets_.size(); ++i) program_->add_socket(i, sockets_[i].descriptor());
    program_->attach(*plan.interface);
    if (plan.is_worker) all_multicast_ = receive_all_multicast(*plan.interface);
  }

  check(rte_eth_dev_start(id_), "start");
  if (settings.driver == Driver::pci) {
    // virtio drops every VLAN that it was not told of, even with the filter left off.
    if (offloads_.filters_vlans()) {
      check(rte_eth_dev_vlan_filter(id_, *settings.vlan, 1), "join its VLAN");
    }
    // A box listens for other IGMP queriers, and a worker for results.
    if (settings.multicast) rte_eth_allmulticast_enable(id_);
    if (queue_count() > 1) {
      offloads_.steer_lanes(id_, settings.udp_port, plan.udp_ports, queue_count());
    }
  }
}

// Closing af_xdp detaches whatever program the interface has, except one that is held as ours is.
Device::~Device() {
  relay_.reset();
  rte_eth_dev_stop(id_);
  rte_eth_dev_close(id_);
  if (!virtual_name_.empty()) rte_eal_hotplug_remove("vdev", virtual_name_.c_str());
}

void Device::restart() {
  rte_eth_dev_stop(id_);
  check(rte_eth_dev_start(id_), "start");
}

void Device::check(int result, const char* step) const {
  const std::string logged = take_logged_error();
  if (result >= 0) return;
  throw SetupError(fmt::format("{} cannot {} ({}): {}", description_, step,
                               logged.empty() ? rte_strerror(-result) : logged, fix_));
}

// The EAL has probed the PCI devices already.
void Device::find(const PortSettings& settings, const std::string& arguments) {
  if (settings.driver == Driver::pci) {
    check(rte_eth_dev_get_port_by_name(pci_address(settings.device).c_str(), &id_), "open");
    return;
  }
  take_logged_error();
  virtual_name_ = unique_name(fmt::format("net_{}", name_of(settings.driver)).c_str());
  check(rte_eal_hotplug_add("vdev", virtual_name_.c_str(), arguments.c_str()), "open");
  check(rte_eth_dev_get_port_by_name(virtual_name_.c_str(), &id_), "open");
}

size_t Device::configure(const PortSettings& settings, size_t wanted_queues) {
  rte_eth_dev_info info{};
  check(rte_eth_dev_info_get(id_, &info), "describe itself");
  // This driver offers two queues for NICs that have one, or one context for their checksums.
  if (info.driver_name == std::string_view("net_e1000_em")) wanted_queues = 1;
  const size_t queues = std::min<size_t>({wanted_queues, info.max_rx_queues, info.max_tx_queues});
  // Some drivers give only the longest frame.
  const uint32_t max_mtu =
      std::min<uint32_t>(info.max_mtu, info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
  if (settings.driver == Driver::pci && settings.mtu > max_mtu) {
    throw SetupError(
        fmt::format("mtu {0} is above the {1} of the NIC: set `mtu: {1}`", settings.mtu, max_mtu));
  }
  check(offloads_.configure(id_, info, settings, queues), "be configured");
  if (settings.driver == Driver::pci) {
    // Not every driver acts on the configuration's MTU, and not every one has this call.
    const int result = rte_eth_dev_set_mtu(id_, settings.mtu);
    check(result == -ENOTSUP ? 0 : result, "take this MTU");
  }
  return queues;
}

void Device::make_queues(const PortSettings& settings, const DevicePlan& plan, rte_mempool* pool) {
  const size_t queues = configure(settings, plan.queues);
  uint16_t send_frames = receive_frames_;
  check(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receive_frames_, &send_frames), "size its rings");
  const int node = rte_eth_dev_socket_id(id_);
  for (size_t queue = 0; queue < queues; ++queue) {
    if (settings.driver == Driver::af_xdp) pool = own_pools_.emplace_back(kXdpPoolShape).get();
    queue_pools_.push_back(pool);
    check(rte_eth_rx_queue_setup(id_, queue, receive_frames_, node, nullptr, pool), "receive");
    check(rte_eth_tx_queue_setup(id_, queue, send_frames, node, nullptr), "send");
  }
}

Mac Device::mac() const {
  rte_ether_addr address{};
  rte_eth_macaddr_get(id_, &address);
  return std::to_array(address.addr_bytes);
}

rte_eth_link Device::link() const {
  rte_eth_link state{};
  return rte_eth_link_get_nowait(id_, &state) == 0 ? state : rte_eth_link{};
}

uint64_t Device::kernel_ring_drops() const {
  uint64_t drops = 0;
  for (const KernelSocket& socket : sockets_) drops += socket.ring_drops();
  return drops;
}

}  // namespace sumbox::dpdk
