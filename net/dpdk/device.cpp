#include "net/dpdk/device.hpp"

#include <fmt/format.h>
#include <rte_bus_vdev.h>
#include <rte_version.h>

#include <algorithm>
#include <bit>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "net/dpdk/eal.hpp"

namespace sumbox::dpdk {

namespace {

bool has_driver(const rte_eth_dev_info& info, std::string_view name) {
  return info.driver_name == name;
}

// NVIDIA's driver adds the bond's name to the address of a NIC in a hardware bond.
std::optional<uint16_t> find_pci_port(const std::string& address) {
  uint16_t id = 0;
  RTE_ETH_FOREACH_DEV(id) {
    std::array<char, RTE_ETH_NAME_MAX_LEN> letters{};
    rte_eth_dev_get_name_by_port(id, letters.data());
    const std::string_view name = letters.data();
    if (name == address) return id;
    if (name.starts_with(address + '_') && name.find("_representor") == name.npos) return id;
  }
  return std::nullopt;
}

uint32_t largest_mtu(const rte_eth_dev_info& info) {
  // Some drivers give only the longest frame.
  const bool gives_mtu = info.max_mtu != UINT16_MAX && info.max_mtu < info.max_rx_pktlen;
  uint32_t largest =
      gives_mtu ? info.max_mtu : info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
  // Before 23.07 this driver cannot receive a frame that spans its 2 KiB buffers, which start with
  // two bytes of padding.
  if (RTE_VERSION < RTE_VERSION_NUM(23, 7, 0, 0) && has_driver(info, "net_gve")) {
    largest = std::min<uint32_t>(largest, 2048 - 2 - RTE_ETHER_HDR_LEN);
  }
  return largest;
}

// A NIC that scatters sets as many buffers aside for every frame, in a power of two.
size_t buffers_for_frame(uint32_t mtu, rte_mempool* pool) {
  const size_t room = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
  return std::bit_ceil(round_up(mtu + RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN, room) / room);
}

}  // namespace

Device::Device(PortSettings settings, DevicePlan plan, rte_mempool* pool)
    : settings_(std::move(settings)), plan_(std::move(plan)), pool_(pool) {
  std::string arguments = plan_.arguments;
  std::optional<xdp::Placeholder> placeholder;
  if (settings_.driver == Driver::af_xdp) {
    program_ = std::make_unique<xdp::Program>(settings_, plan_.udp_ports,
                                              is_host_address(settings_.address.address));
    arguments += ",xdp_prog=" + placeholder.emplace(*plan_.interface).path();
  } else if (settings_.driver == Driver::memif) {
    relay_ = std::make_unique<MemifRelay>(
        plan_.is_worker ? MemifRelay::Role::client : MemifRelay::Role::server, plan_.socket_path);
    arguments = fmt::format("{},{}", arguments, relay_->device_arguments());
  }

  const std::set<int> other_sockets = list_raw_sockets();
  find(arguments);
  reset_watch_.emplace(id_);
  make_queues();
  std::set<int> sockets = list_raw_sockets();
  for (const int other : other_sockets) sockets.erase(other);
  if (plan_.interface && sockets.size() == queue_count()) {
    for (const int socket : sockets) sockets_.emplace_back(socket);
  }

  if (program_) {
    placeholder.reset();
    check(sockets_.empty() ? -ENOTSOCK : 0, "find its sockets");
    for (size_t i = 0; i < sockets_.size(); ++i) program_->add_socket(i, sockets_[i].descriptor());
    program_->attach(*plan_.interface);
    if (plan_.is_worker) all_multicast_ = receive_all_multicast(*plan_.interface);
  }
  // A box listens for other IGMP queriers, and a worker for results.
  if (settings_.driver == Driver::pci && settings_.multicast && !shared_) {
    multicast_filter_.emplace(id_);
  }
  start();
}

// Closing af_xdp detaches whatever program the interface has, except one that is held as ours is.
Device::~Device() {
  timers_.stop();
  reset_watch_.reset();
  shared_.reset();
  relay_.reset();
  rte_eth_dev_stop(id_);
  rte_eth_dev_close(id_);
  if (!virtual_name_.empty()) rte_vdev_uninit(virtual_name_.c_str());
}

void Device::restart() {
  rte_eth_dev_stop(id_);
  start();
}

void Device::recover() {
  timers_.stop();
  check(rte_eth_dev_reset(id_), "recover from a reset");
  reset_watch_->set(false);  // already, so that a second reset is not missed
  try {
    make_queues();
    start();
  } catch (const SetupError&) {
    reset_watch_->set(true);
    throw;
  }
}

void Device::join(Ipv4 group) {
  if (program_) program_->join(group);
  if (shared_) shared_->join(group);
  if (multicast_filter_) multicast_filter_->join(group);
}

void Device::leave(Ipv4 group) {
  if (program_) program_->leave(group);
  if (shared_) shared_->leave(group);
  if (multicast_filter_) multicast_filter_->leave(group);
}

void Device::check(int result, const char* step) const {
  const std::string logged = take_logged_error();
  if (result >= 0) return;
  // Our own copy of the program has loaded, so this is no matter of privileges.
  if (program_ && logged.find("Failed to set prog fd") != std::string::npos) {
    xdp::throw_refusal_by(*plan_.interface);
  }
  throw SetupError(fmt::format("{} on {} cannot {} ({}): {}", name_of(settings_.driver),
                               printable(settings_.device), step,
                               logged.empty() ? rte_strerror(-result) : logged, plan_.fix));
}

// The EAL has probed the PCI devices already.
void Device::find(const std::string& arguments) {
  if (settings_.driver == Driver::pci) {
    const std::optional<uint16_t> port = find_pci_port(pci_address(settings_.device));
    check(port ? 0 : -ENODEV, "open");
    id_ = *port;
    return;
  }
  take_logged_error();
  virtual_name_ = unique_name(fmt::format("net_{}", name_of(settings_.driver)).c_str());
  // Not by hotplug, which in some releases refuses arguments of 128 bytes.
  check(rte_vdev_init(virtual_name_.c_str(), arguments.c_str()), "open");
  check(rte_eth_dev_get_port_by_name(virtual_name_.c_str(), &id_), "open");
}

Offloads::Shape Device::shape_for(const rte_eth_dev_info& info) const {
  // This driver offers two queues for NICs that have one, or one context for their checksums.
  const size_t wanted = has_driver(info, "net_e1000_em") ? 1 : plan_.queues;
  const size_t queues = std::min<size_t>({wanted, info.max_rx_queues, info.max_tx_queues});
  if (settings_.driver != Driver::pci) return {queues};
  if (settings_.mtu > largest_mtu(info)) {
    throw SetupError(fmt::format("mtu {0} is above the {1} of the NIC: set `mtu: {1}`",
                                 settings_.mtu, largest_mtu(info)));
  }
  const uint32_t mtu = shared_ ? shared_->kernel_mtu() : settings_.mtu;
  return {queues, mtu, buffers_for_frame(mtu, pool_) > 1};
}

void Device::make_queues() {
  rte_eth_dev_info info{};
  check(rte_eth_dev_info_get(id_, &info), "describe itself");
  has_timers_ = has_driver(info, "net_ena");
  // From 23.03 this driver gives each segment a slot of its own, so the ring would hold half as
  // many frames, and the peer would have to join them.
  if (RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0) && settings_.driver == Driver::memif) {
    info.tx_offload_capa &= ~RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  }
  if (SharedNic::is_shared(info)) shared_ = std::make_unique<SharedNic>(id_, info, settings_);
  const Offloads::Shape shape = shape_for(info);
  check(offloads_.configure(id_, info, settings_, shape), "be configured");
  if (shape.mtu != 0) {
    // Not every driver acts on the configuration's MTU, and not every one has this call.
    const int result = rte_eth_dev_set_mtu(id_, shape.mtu);
    check(result == -ENOTSUP ? 0 : result, "take this MTU");
  }

  uint16_t receive_buffers = plan_.ring_frames;
  uint16_t send_buffers = plan_.ring_frames;
  check(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receive_buffers, &send_buffers), "size its rings");
  ring_frames_ = receive_buffers / buffers_for_frame(shape.mtu, pool_);
  const int node = rte_eth_dev_socket_id(id_);
  queue_pools_.resize(shape.queues, pool_);
  for (size_t queue = 0; queue < shape.queues; ++queue) {
    rte_mempool*& pool = queue_pools_[queue];
    if (settings_.driver == Driver::af_xdp) pool = own_pools_.emplace_back(kXdpPoolShape).get();
    check(rte_eth_rx_queue_setup(id_, queue, receive_buffers, node, nullptr, pool), "receive");
    check(rte_eth_tx_queue_setup(id_, queue, send_buffers, node, nullptr), "send");
  }
}

void Device::start() {
  const auto start_device = [this] { return rte_eth_dev_start(id_); };
  check(has_timers_ ? timers_.run(start_device) : start_device(), "start");
  if (settings_.driver == Driver::pci) admit_traffic();
}

void Device::admit_traffic() {
  // virtio drops every VLAN that it was not told of, even with the filter left off.
  if (offloads_.filters_vlans()) {
    check(rte_eth_dev_vlan_filter(id_, *settings_.vlan, 1), "join its VLAN");
  }
  if (multicast_filter_) multicast_filter_->open();
  if (!shared_ && queue_count() == 1) return;
  const std::optional<std::string> refusal =
      offloads_.steer_lanes(id_, shared_ ? shared_->own_packets() : FlowMatch{}, settings_.udp_port,
                            plan_.udp_ports, queue_count());
  if (!shared_) return;  // and if it refused the rules, it is left to its hash
  if (refusal) {
    throw SetupError(fmt::format(
        "the NIC refuses the flow rules that bring the port its packets ({}): check its "
        "arguments, or use `driver: af_xdp`",
        *refusal));
  }
  shared_->take_pings_and_roce(settings_.roce);
}

Mac Device::mac() const {
  rte_ether_addr address{};
  rte_eth_macaddr_get(id_, &address);
  return std::to_array(address.addr_bytes);
}

rte_eth_link Device::link() const {
  rte_eth_link state{};
  if (was_reset()) return state;
  return rte_eth_link_get_nowait(id_, &state) == 0 ? state : rte_eth_link{};
}

uint64_t Device::kernel_ring_drops() const {
  uint64_t drops = 0;
  for (const KernelSocket& socket : sockets_) drops += socket.ring_drops();
  return drops;
}

}  // namespace sumbox::dpdk
