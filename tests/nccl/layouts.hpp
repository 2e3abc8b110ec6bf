// What libnccl 2.28.9 hands its kernels. These are private, and differ in other versions.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace nccl_2_28 {

inline constexpr uint64_t kSlots = 8;

struct Slot {
  int has_offset;
  int offset;
  std::atomic<ssize_t> bytes;
  void* unused;
};

// One direction between a kernel and its peer, which for the network is NCCL's proxy thread.
struct Fifo {
  std::byte* buffer_of_protocol[3];
  char skipped[24];
  std::atomic<uint64_t>* filled;
  std::atomic<uint64_t>* emptied;
  char skipped_too[8];
  int slot_bytes;
  char skipped_also[20];
  Slot* slots;  // null between the GPUs of a server
  uint64_t step;
  char rest[40];
};
static_assert(sizeof(Fifo) == 152);

struct Peer {
  Fifo send[2];
  Fifo receive[2];
};

struct Channel {
  Peer** peers;  // by rank, and then the CollNet
  int previous, next;
  int* ranks;
  int ring_index;
  char skipped[28];
  int chain_up, chain_down;
  char rest[304];
};
static_assert(sizeof(Channel) == 368);

struct Communicator {
  int rank, ranks, server, servers;
  char skipped[40];
  Channel* channels;
};

struct Work {
  uint8_t first_channel, last_channel;
  char skipped[6];
  std::byte* output;
  std::byte* input;
  char skipped_too[32];
  union {
    struct {
      size_t count_of_first, count_of_middle, count_of_last;
      uint64_t grains;  // of 512 bytes in a chunk: 21 bits for each of the three
    } ring;
    struct {
      size_t count;
      uint32_t count_in_chunk;
    } collnet;
  };
};

struct Arguments {
  Communicator* communicator;
  char skipped[28];
  uint32_t work_offset;
};

}  // namespace nccl_2_28
