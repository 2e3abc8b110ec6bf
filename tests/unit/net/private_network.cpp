#include "private_network.hpp"

#include <fmt/format.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/syscall.h>

#include <cstdio>
#include <cstring>
#include <fstream>

#include "net/host/interface.hpp"
#include "net/host/socket.hpp"
#include "tests/unit/skip.hpp"

namespace sumbox::test {
namespace {

bool become_root_of_new_namespaces() {
  const std::string user = fmt::format("0 {} 1", geteuid());
  const std::string group = fmt::format("0 {} 1", getegid());
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
  const auto write = [](const char* path, const std::string& text) {
    return (std::ofstream(path) << text << std::flush).good();
  };
  return write("/proc/self/setgroups", "deny") && write("/proc/self/uid_map", user) &&
         write("/proc/self/gid_map", group);
}

}  // namespace

bool enter_private_network(uint32_t mtu) {
  if (unshare(CLONE_NEWNET) != 0 && !become_root_of_new_namespaces()) {
    skip("this process may not make a network namespace: " + errno_text());
    return false;
  }
  run(fmt::format(
      "ip link set lo up && "
      "ip link add box0 address 02:00:c6:12:00:c8 mtu {0} type veth "
      "peer host0 address 02:00:00:00:00:01 mtu {0} && "
      "ethtool -K host0 tx off tso off gso off tx-udp-segmentation off && "
      "ip address add 198.18.0.1/24 dev host0 && ip link set host0 up && ip link set box0 up",
      mtu));
  REQUIRE(eventually(
      [] { return require_interface("host0").carrier && require_interface("box0").carrier; }));
  return true;
}

bool may_use_xdp() {
  bpf_attr map{};
  map.map_type = BPF_MAP_TYPE_XSKMAP;
  map.key_size = map.value_size = map.max_entries = 4;
  if (Descriptor(static_cast<int>(syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof map)))) return true;
  skip("af_xdp needs XDP sockets, and root outside any user namespace");
  return false;
}

std::string run(const std::string& command) {
  FILE* pipe = popen(fmt::format("PATH=$PATH:/usr/sbin:/sbin; ({}) 2>&1", command).c_str(), "r");
  REQUIRE(pipe != nullptr);
  std::string output;
  for (int letter = 0; (letter = fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
  CAPTURE(command);
  CAPTURE(output);
  REQUIRE(pclose(pipe) == 0);
  return output;
}

PortSettings box_port(Driver driver, uint32_t mtu) {
  return {.name = "p0",
          .driver = driver,
          .device = "box0",
          .address = {kBox, 24},
          .udp_port = kBoxPort,
          .mtu = mtu};
}

Tap::Tap(const char* interface) : socket_(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0)) {
  const sockaddr_ll address{.sll_family = AF_PACKET,
                            .sll_protocol = htons(ETH_P_ALL),
                            .sll_ifindex = static_cast<int>(if_nametoindex(interface))};
  REQUIRE(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  REQUIRE(set_option(socket_.get(), SOL_PACKET, PACKET_AUXDATA, 1));
}

void Tap::inject(const Bytes& frame) {
  REQUIRE(send(socket_.get(), frame.data(), frame.size(), 0) == static_cast<ssize_t>(frame.size()));
}

bool Tap::saw_any(const std::function<bool(const Bytes&)>& matches) {
  while (true) {
    Bytes bytes(10'000);
    iovec piece{bytes.data(), bytes.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(tpacket_auxdata))> control{};
    msghdr message{.msg_iov = &piece,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    const ssize_t size = recvmsg(socket_.get(), &message, 0);
    if (size < 0) return std::any_of(seen_.begin(), seen_.end(), matches);
    bytes.resize(size);
    // The kernel reports a VLAN tag beside the frame.
    tpacket_auxdata about{};
    std::memcpy(&about, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof about);
    if ((about.tp_status & TP_STATUS_VLAN_VALID) != 0) {
      bytes = join({{bytes.begin(), bytes.begin() + 12},
                    number(2, about.tp_vlan_tpid),
                    number(2, about.tp_vlan_tci),
                    {bytes.begin() + 12, bytes.end()}});
    }
    seen_.push_back(bytes);
  }
}

}  // namespace sumbox::test
