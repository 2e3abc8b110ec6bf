#include "report/sizing/advice.hpp"

#include <fmt/core.h>

#include "base/datagram.hpp"
#include "protocol/limits.hpp"

namespace sumbox {
namespace {

constexpr double kLeastGain = 1.05;  // less is within what the measurements vary by

}  // namespace

std::string verdict_on(const Cluster& cluster, const Sizing& sizing) {
  if (sizing.gain >= kLeastGain) {
    return fmt::format("Large all-reduces can be {:.2f} times as fast as a ring's.", sizing.gain);
  }
  if (cluster.servers / cluster.jobs == 2) {
    return "There is no gain: between two servers a ring sends one copy too.";
  }
  if (sizing.copies > 1) {
    return fmt::format(
        "There is no gain: each server sends {} copies; give it a power of two of "
        "ranks.",
        sizing.copies);
  }
  if (sizing.limit == Sizing::Limit::window) {
    return "There is no gain: a group has too little in flight for this link and round trip.";
  }
  return fmt::format("There is no gain: the box's {} take in too little of what the servers send.",
                     sizing.limit == Sizing::Limit::cores ? "cores" : "ports");
}

std::vector<std::string> notes_on(const Cluster& cluster, const Sizing& sizing) {
  std::vector<std::string> notes;
  if (sizing.ports < sizing.ports_needed) {
    notes.push_back(fmt::format("The links need {} such ports, and a box takes up to {}.",
                                sizing.ports_needed, kMaxPorts));
  }
  if (cluster.port < cluster.link) {
    notes.emplace_back("A NIC sends to one port, so it goes no faster than a port.");
  }
  if (sizing.cores < sizing.cores_needed) {
    notes.push_back(fmt::format("The ports need {} such cores, and a box takes up to {}.",
                                sizing.cores_needed, kMaxLanes));
  }
  notes.emplace_back("A lone all-gather or reduce-scatter gains nothing.");
  return notes;
}

std::vector<std::string> assumptions_of(const Cluster& cluster) {
  return {
      fmt::format("a core handles {} of input{}", to_string(cluster.core),
                  cluster.core != kMeasuredCoreRate
                      ? ""
                      : ", as measured with 8 KiB packets over memif on a Zen 3 core"),
      fmt::format("a round trip takes {} us{}", cluster.round_trip / 1us,
                  cluster.round_trip != kMeasuredRoundTrip ? "" : ", as measured on virtual links"),
      fmt::format("the MTU is {}, no packet is lost, and the ring wastes none of its links",
                  cluster.mtu),
      "memory, PCIe and the workers keep up; no physical NIC has been measured"};
}

}  // namespace sumbox
