#include "net/dpdk/device.hpp"

#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <rte_flow.h>
#include <xdp/libxdp.h>

#include <algorithm>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "net/dpdk/eal.hpp"

namespace sumbox::dpdk {

Device::Device(const PortSettings& settings, const DevicePlan& plan, size_t lanes,
               rte_mempool* pool)
    : refusal_(fmt::format("{} on {}", name_of(settings.driver), printable(settings.device))),
      fix_(plan.fix),
      receive_frames_(plan.ring_frames) {
  // Both would write remarks on their own workings to the terminal.
  libbpf_set_print(nullptr);
  libxdp_set_print(nullptr);

  const std::set<int> other_sockets = list_raw_sockets();
  find(settings, plan);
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

  std::set<int> sockets = list_raw_sockets();
  for (const int other : other_sockets) sockets.erase(other);
  if (sockets.size() == queues) {
    for (const int socket : sockets) sockets_.emplace_back(socket);
  }

  check(rte_eth_dev_start(id_), "start");
  if (settings.driver == Driver::pci) {
    if (settings.multicast) rte_eth_allmulticast_enable(id_);  // to hear other IGMP queriers
    if (queues > 1) steer_lanes(settings.udp_port, lanes);
  }
}

Device::~Device() {
  rte_eth_dev_stop(id_);
  rte_eth_dev_close(id_);
  if (!virtual_name_.empty()) rte_eal_hotplug_remove("vdev", virtual_name_.c_str());
}

void Device::check(int result, const char* step) const {
  const std::string logged = take_logged_error();
  if (result >= 0) return;
  throw SetupError(fmt::format("{} cannot {} ({}): {}", refusal_, step,
                               logged.empty() ? rte_strerror(-result) : logged, fix_));
}

// The EAL has probed the PCI devices already.
void Device::find(const PortSettings& settings, const DevicePlan& plan) {
  if (settings.driver == Driver::pci) {
    check(rte_eth_dev_get_port_by_name(pci_address(settings.device).c_str(), &id_), "open");
    return;
  }
  take_logged_error();
  virtual_name_ = unique_name(fmt::format("net_{}", name_of(settings.driver)).c_str());
  check(rte_eal_hotplug_add("vdev", virtual_name_.c_str(), plan.arguments.c_str()), "open");
  check(rte_eth_dev_get_port_by_name(virtual_name_.c_str(), &id_), "open");
}

size_t Device::configure(const PortSettings& settings, size_t wanted_queues) {
  rte_eth_dev_info info{};
  check(rte_eth_dev_info_get(id_, &info), "describe itself");
  const size_t queues = std::min<size_t>({wanted_queues, info.max_rx_queues, info.max_tx_queues});

  // Never MBUF_FAST_FREE, which rules out shared payloads.
  config_.txmode.offloads =
      info.tx_offload_capa & (RTE_ETH_TX_OFFLOAD_MULTI_SEGS | RTE_ETH_TX_OFFLOAD_UDP_CKSUM);
  if (settings.vlan) config_.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_STRIP;

  // Virtual drivers refuse a jumbo MTU, and carry whatever their buffers hold regardless.
  if (settings.driver == Driver::pci) {
    if (settings.mtu > info.max_mtu) {
      throw SetupError(fmt::format("mtu {0} is above the {1} of the NIC: set `mtu: {1}`",
                                   settings.mtu, info.max_mtu));
    }
    config_.rxmode.mtu = settings.mtu;
    const uint64_t hashed =
        info.flow_type_rss_offloads & (RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_UDP);
    if (queues > 1 && hashed != 0) {
      config_.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
      config_.rx_adv_conf.rss_conf.rss_hf = hashed;
    }
  }
  check(rte_eth_dev_configure(id_, queues, queues, &config_), "be configured");
  if (settings.driver == Driver::pci) {
    // Not every driver acts on the configuration's MTU, and not every one has this call.
    const int result = rte_eth_dev_set_mtu(id_, settings.mtu);
    check(result == -ENOTSUP ? 0 : result, "take this MTU");
  }
  return queues;
}

// Only saves passing datagrams between cores, so a NIC that refuses the rules is left to its hash.
void Device::steer_lanes(uint16_t udp_port, size_t lanes) {
  for (size_t lane = 0; lane < lanes; ++lane) {
    rte_flow_attr attributes{};
    attributes.ingress = 1;
    rte_flow_item_udp port{};
    rte_flow_item_udp mask{};
    port.hdr.dst_port = rte_cpu_to_be_16(udp_port + lane);
    mask.hdr.dst_port = UINT16_MAX;
    const std::array<rte_flow_item, 4> pattern = {
        {{.type = RTE_FLOW_ITEM_TYPE_ETH},
         {.type = RTE_FLOW_ITEM_TYPE_IPV4},
         {.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &port, .mask = &mask},
         {.type = RTE_FLOW_ITEM_TYPE_END}}};
    const rte_flow_action_queue queue{.index = static_cast<uint16_t>(lane % queue_count())};
    const std::array<rte_flow_action, 2> actions = {
        {{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue}, {.type = RTE_FLOW_ACTION_TYPE_END}}};
    rte_flow_error error{};
    if (rte_flow_create(id_, &attributes, pattern.data(), actions.data(), &error) == nullptr) {
      rte_flow_flush(id_, &error);
      return;
    }
  }
}

Mac Device::mac() const {
  rte_ether_addr address{};
  rte_eth_macaddr_get(id_, &address);
  return std::to_array(address.addr_bytes);
}

uint64_t Device::kernel_ring_drops() const {
  uint64_t drops = 0;
  for (const KernelSocket& socket : sockets_) drops += socket.ring_drops();
  return drops;
}

}  // namespace sumbox::dpdk
