// Host code in the place of NCCL's kernels. It only feeds the FIFOs of NCCL's real proxy thread,
// for CollNet and for a ring, with the protocol Simple. Where it adds, that is an fp32 sum.
#include "kernel.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <deque>
#include <thread>
#include <vector>

#include "layouts.hpp"

namespace {

using namespace nccl_2_28;

enum Function { kAllGather, kReduceScatter, kAllReduce };

// What is received, or `own`, or their sum, goes to `kept` and is sent on. Any may be missing.
struct Step {
  Fifo* from = nullptr;
  Fifo* to = nullptr;
  size_t bytes = 0;
  const std::byte* own = nullptr;
  std::byte* kept = nullptr;
  uint64_t slots = 1;
};

std::vector<std::byte> launched;
std::vector<std::deque<Step>> programs;  // which run side by side, as a kernel's warps do

std::byte* current_slot(const Fifo& fifo) {
  const size_t index = fifo.step % kSlots;
  const bool has_offset = fifo.slots != nullptr && fifo.slots[index].has_offset == 1;
  return fifo.buffer_of_protocol[2] +
         (has_offset ? fifo.slots[index].offset : index * fifo.slot_bytes);
}

void add_floats(float* to, const float* a, const float* b, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] = a[i] + b[i];
}

bool try_step(const Step& step) {
  const auto [from, to, bytes, own, kept, slots] = step;
  if (from != nullptr && *from->filled < from->step + slots) return false;
  if (to != nullptr && *to->emptied + kSlots < to->step + slots) return false;

  std::byte* const result = to != nullptr ? current_slot(*to) : kept;
  if (from != nullptr && own != nullptr) {
    add_floats(reinterpret_cast<float*>(result), reinterpret_cast<float*>(current_slot(*from)),
               reinterpret_cast<const float*>(own), bytes / sizeof(float));
  } else if (bytes > 0) {
    std::memcpy(result, from != nullptr ? current_slot(*from) : own, bytes);
  }
  if (kept != nullptr && kept != result) std::memcpy(kept, result, bytes);

  if (to != nullptr) {
    if (to->slots != nullptr) to->slots[to->step % kSlots].bytes = static_cast<ssize_t>(bytes);
    *to->filled = to->step += slots;
  }
  if (from != nullptr) *from->emptied = from->step += slots;
  return true;
}

struct Range {
  size_t begin, end;

  size_t size() const { return end - begin; }
  Range within(Range other) const {
    return {std::clamp(begin, other.begin, other.end), std::clamp(end, other.begin, other.end)};
  }
};

// The channels take turns at chunks. Sums go up a server's chain of GPUs, and come down again.
void plan_collnet(const Communicator& comm, const Work& work, Function function, bool is_chain,
                  size_t element_bytes) {
  const size_t block = work.collnet.count * element_bytes;
  const size_t chunk = work.collnet.count_in_chunk * element_bytes;
  const size_t channels = work.last_channel - work.first_channel + 1;
  const Range all{0, function == kAllReduce ? block : block * comm.servers};
  const Range own{block * comm.server, block * (comm.server + 1)};
  const Range input = function == kAllGather ? own : all;
  const Range output = function == kReduceScatter ? own : all;

  for (size_t index = 0; index < channels; ++index) {
    const Channel& channel = comm.channels[work.first_channel + index];
    Peer* const up = channel.peers[is_chain ? channel.chain_up : comm.ranks];
    Peer* const down =
        is_chain && channel.chain_down >= 0 ? channel.peers[channel.chain_down] : nullptr;
    std::deque<Step> going_up, coming_down;
    for (size_t turn = 0; turn < all.end; turn += channels * chunk) {
      const Range window{turn + index * chunk, turn + (index + 1) * chunk};
      const Range sent = window.within(input), received = window.within(output);
      going_up.push_back({.from = down != nullptr ? &down->receive[1] : nullptr,
                          .to = &up->send[1],
                          .bytes = sent.size(),
                          .own = work.input + sent.begin - input.begin});
      coming_down.push_back({.from = &up->receive[0],
                             .to = down != nullptr ? &down->send[0] : nullptr,
                             .bytes = received.size(),
                             .kept = work.output + received.begin - output.begin});
    }
    programs.insert(programs.end(), {going_up, coming_down});
  }
}

// Each channel has a range of its own. A chunk travels as two slices, of two slots each.
void plan_ring(const Communicator& comm, const Work& work) {
  const size_t ranks = comm.ranks;
  Range range{0, 0};
  for (size_t index = work.first_channel; index <= work.last_channel; ++index) {
    const auto& [first, middle, last, grains] = work.ring;
    const int place = index == work.first_channel ? 0 : index == work.last_channel ? 2 : 1;
    range = {range.end, range.end + sizeof(float) * std::array{first, middle, last}[place]};
    const size_t most_in_chunk = 512 * (grains >> 21 * place & 0x1fffff);
    const Channel& channel = comm.channels[index];
    std::deque<Step>& program = programs.emplace_back();

    for (size_t turn = range.begin; turn < range.end; turn += ranks * most_in_chunk) {
      const size_t slice = std::min(most_in_chunk, (range.end - turn) / ranks / 32 * 32 + 32) / 2;
      for (size_t hop = 0; hop <= 2 * (ranks - 1); ++hop) {
        const size_t chunk = (channel.ring_index + 2 * ranks - 1 - hop) % ranks;
        for (const size_t half : {2 * chunk, 2 * chunk + 1}) {
          const Range part = Range{turn + half * slice, turn + (half + 1) * slice}.within(range);
          program.push_back(
              {.from = hop > 0 ? &channel.peers[channel.previous]->receive[0] : nullptr,
               .to = hop < 2 * (ranks - 1) ? &channel.peers[channel.next]->send[0] : nullptr,
               .bytes = part.size(),
               .own = hop < ranks ? work.input + part.begin : nullptr,
               .kept = hop >= ranks - 1 ? work.output + part.begin : nullptr,
               .slots = 2});
        }
      }
    }
  }
}

const Arguments& arguments() { return *reinterpret_cast<const Arguments*>(launched.data()); }

}  // namespace

void remember_launch(const void* arguments, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(arguments);
  launched.assign(first, first + bytes);
}

extern "C" {

// For the kernel that was launched last. `way` is 0 for a ring, 1 for CollNetDirect and 2 for
// CollNetChain.
void mock_start_kernel(Function function, int way, size_t element_bytes) {
  const Communicator& comm = *arguments().communicator;
  const auto& work = *reinterpret_cast<const Work*>(launched.data() + arguments().work_offset);
  programs.clear();
  if (way == 0) return plan_ring(comm, work);
  plan_collnet(comm, work, function, way == 2, function == kAllGather ? 1 : element_bytes);
}

// Whether it ended within a moment.
bool mock_run_kernel() {
  using namespace std::chrono_literals;
  const auto end = std::chrono::steady_clock::now() + 20ms;
  while (std::chrono::steady_clock::now() < end) {
    bool has_moved = false;
    for (std::deque<Step>& program : programs) {
      if (program.empty() || !try_step(program.front())) continue;
      program.pop_front();
      has_moved = true;
    }
    if (std::ranges::all_of(programs, &std::deque<Step>::empty)) return true;
    if (!has_moved) std::this_thread::sleep_for(20us);  // a GPU would take none of the CPU
  }
  return false;
}
}
