#pragma once

#include <atomic>
#include <set>

#include "base/units.hpp"
#include "net/host/descriptor.hpp"
#include "net/host/interface.hpp"

namespace sumbox::dpdk {

// The descriptors of this process's AF_PACKET and AF_XDP sockets. Drivers do not tell theirs, so
// they are found by comparing this before and after; a device's ascend with its queues.
std::set<int> list_raw_sockets();

// Keeps the NIC from filtering multicast, until the descriptor is closed.
Descriptor receive_all_multicast(const Interface& interface);

// The socket under one queue of an af_packet or af_xdp device, which the driver owns. Reaching
// past the driver lets a core sleep on it, and lets us do what the driver leaves undone.
class KernelSocket {
 public:
  // Throws a SetupError if receiving from it could block.
  explicit KernelSocket(int descriptor);

  int descriptor() const { return descriptor_; }

  // The queue's thread calls these, after it sends and when it finds nothing to receive.
  void note_send() { may_hold_frames_ = is_packet_socket_; }
  void service(Time now);

  // A forked child that has the rings mapped keeps the socket open, even without its descriptor.
  void unmap_rings_on_fork() const;

  // Frames that found af_packet's ring full, which its driver does not count. For any thread.
  uint64_t ring_drops() const;

 private:
  int descriptor_;
  bool is_packet_socket_;
  bool may_hold_frames_ = false;
  Time next_check_{};
  mutable std::atomic<uint64_t> ring_drops_{0};
};

}  // namespace sumbox::dpdk
