#include <fmt/format.h>

#include "control/check/parts.hpp"
#include "net/xdp/limits.hpp"

namespace sumbox::check {
namespace {

std::optional<Interface> interface_of(const Machine& machine, const PortSettings& port,
                                      Findings& findings) {
  if (port.driver != Driver::socket) {
    if (auto interface = machine.find_interface(port.device)) return interface;
    findings.warn(subject_of(port), "there is no interface " + port.device,
                  {.advice = "set `device` to one that `ip -brief link` lists"});
    return std::nullopt;
  }
  if (const InterfaceAddress* owner = machine.owner_of(port.address.address)) {
    return machine.find_interface(owner->interface);
  }
  // No command adds the address, since it is most likely that of the host whose file this was.
  findings.warn(subject_of(port),
                to_string(port.address.address) + " is not an address of this host",
                {.advice = "set `address` to one that `ip -brief address` lists"});
  return std::nullopt;
}

void check_mtu(const PortSettings& port, const Interface& interface, Findings& findings) {
  const auto set_mtu = [&](uint32_t mtu) {
    return fmt::format("ip link set dev {} mtu {}", shell_word(interface.name), mtu);
  };
  if (interface.mtu < port.mtu) {
    findings.warn(subject_of(port),
                  fmt::format("{} has an MTU of {}, and the port of {}", interface.name,
                              interface.mtu, port.mtu),
                  {{set_mtu(port.mtu)},
                   fmt::format("or, if the switch takes no more, set `mtu: {}`", interface.mtu)});
  } else if (port.driver == Driver::af_xdp && interface.mtu > xdp::kMaxInterfaceMtu) {
    findings.warn(subject_of(port),
                  fmt::format("{} has an MTU of {}, and af_xdp takes {} at most", interface.name,
                              interface.mtu, xdp::kMaxInterfaceMtu),
                  {{set_mtu(port.mtu)}, "or use `driver: af_packet`"});
  }
}

void check_channels(const Machine& machine, const PortSettings& port, const Interface& interface,
                    size_t lanes, Findings& findings) {
  const Channels channels = machine.channels_of(interface);
  const std::optional<std::string> fewer = xdp::fewer_channels(channels, lanes);
  if (!fewer) return;
  findings.warn(
      subject_of(port),
      fmt::format("{} has {} receive channels, and the box serves {}", interface.name,
                  channels.combined + channels.receive_only, xdp::queues_for(channels, lanes)),
      {{fmt::format("ethtool -L {} {}", shell_word(interface.name), *fewer)}});
}

}  // namespace

void check_interface(const Machine& machine, const PortSettings& port, size_t lanes,
                     Findings& findings) {
  const std::optional<Interface> interface = interface_of(machine, port, findings);
  if (!interface) return;
  const size_t earlier = findings.all().size();
  const std::string& name = interface->name;
  if (port.driver != Driver::socket && !interface->ethernet) {
    return findings.warn(subject_of(port), name + " is not an Ethernet interface",
                         {.advice = "use `driver: socket` on it"});
  }
  check_mtu(port, *interface, findings);
  if (port.driver == Driver::af_xdp) check_channels(machine, port, *interface, lanes, findings);
  if (!interface->up) {
    findings.warn(subject_of(port), name + " is down",
                  {{fmt::format("ip link set dev {} up", shell_word(name))}});
  } else if (!interface->carrier) {
    findings.warn(subject_of(port), name + " has no link",
                  {.advice = "check the cable, and the switch's port"});
  }
  check_slot(machine.pci_device(sysfs::target_of(machine.sys() / "class/net" / name / "device")),
             subject_of(port), findings);
  if (findings.all().size() == earlier) {
    findings.ok(subject_of(port), fmt::format("{} is up, with an MTU of {}", name, interface->mtu));
  }
}

}  // namespace sumbox::check
