#include "net/dpdk/offloads.hpp"

#include <rte_flow.h>

#include <array>

namespace sumbox::dpdk {

int Offloads::configure(uint16_t device, const rte_eth_dev_info& offered,
                        const PortSettings& settings, size_t queues) {
  // Never MBUF_FAST_FREE, which rules out shared payloads.
  constexpr uint64_t kSend = RTE_ETH_TX_OFFLOAD_MULTI_SEGS | RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
  constexpr uint64_t kHashed = RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_UDP;
  constexpr uint64_t kVlan = RTE_ETH_RX_OFFLOAD_VLAN_STRIP | RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
  const uint64_t receive = settings.vlan ? kVlan : 0;

  int result = 0;
  for (const bool with_rss : {true, false}) {
    for (const bool with_rest : {true, false}) {
      hashed_ = with_rss && queues > 1 ? offered.flow_type_rss_offloads & kHashed : 0;
      send_ = with_rest ? offered.tx_offload_capa & kSend : 0;
      receive_ = with_rest ? offered.rx_offload_capa & receive : 0;

      rte_eth_conf config{};
      // Virtual drivers refuse a jumbo MTU, and carry whatever their buffers hold regardless.
      if (settings.driver == Driver::pci) config.rxmode.mtu = settings.mtu;
      config.rxmode.mq_mode = hashed_ != 0 ? RTE_ETH_MQ_RX_RSS : RTE_ETH_MQ_RX_NONE;
      config.rx_adv_conf.rss_conf.rss_hf = hashed_;
      config.rxmode.offloads = receive_;
      config.txmode.offloads = send_;
      result = rte_eth_dev_configure(device, queues, queues, &config);
      if (result == 0) return 0;
    }
  }
  return result;
}

// It saves passing datagrams between cores, and lets more be in flight. Neither is needed, so a NIC
// that refuses the rules is left to its hash.
void Offloads::steer_lanes(uint16_t device, uint16_t udp_port, size_t lanes, size_t queues) {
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
    const rte_flow_action_queue queue{.index = static_cast<uint16_t>(lane % queues)};
    const std::array<rte_flow_action, 2> actions = {
        {{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue}, {.type = RTE_FLOW_ACTION_TYPE_END}}};
    rte_flow_error error{};
    if (rte_flow_create(device, &attributes, pattern.data(), actions.data(), &error) == nullptr) {
      rte_flow_flush(device, &error);
      return;
    }
  }
  steers_ = true;
}

std::vector<std::string> Offloads::names() const {
  std::vector<std::string> names;
  if (fills_udp_checksums()) names.emplace_back("udp_checksum");
  if (sends_chains()) names.emplace_back("gather");
  if ((receive_ & RTE_ETH_RX_OFFLOAD_VLAN_STRIP) != 0) names.emplace_back("vlan_strip");
  if (hashed_ != 0) names.emplace_back("rss");
  if (steers_) names.emplace_back("flow_rules");
  return names;
}

}  // namespace sumbox::dpdk
