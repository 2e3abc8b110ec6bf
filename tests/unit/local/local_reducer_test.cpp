#include "worker/core/local/local_reducer.hpp"

#include <doctest/doctest.h>

#include "worker/runtime/request.hpp"
#include "worker/runtime/shared_memory.hpp"

namespace sumbox {
namespace {

constexpr LocalSizes kSizes;

// One of two ranks on a server, which sums a tensor of three pieces in place.
struct SummingMember {
  SummingMember(std::byte* memory, uint32_t rank, float value)
      : reducer({.ranks = 2, .width = 2}, rank, kSizes, memory, {nullptr, nullptr}, requests),
        tensor(3 * kSizes.piece_bytes / sizeof(float), value) {
    reducer.post(check_collective(
        {.input = tensor.data(), .output = tensor.data(), .count = tensor.size()}, rank, 2));
  }

  void advance_and_release() {
    reducer.advance();
    reducer.release_memory();
    for (const io::Request& request : std::exchange(requests, {})) {
      if (const auto* release = std::get_if<io::ReleaseMemory>(&request))
        SharedMemory::release(release->pages);
    }
  }

  std::vector<io::Request> requests;
  LocalReducer reducer;
  std::vector<float> tensor;
};

TEST_CASE("releasing a ring's memory harms no sum, however far one member is behind") {
  for (unsigned order = 0; order < 128; ++order) {  // a bit for whose turn each of the first is
    const size_t bytes = SharedRing::bytes_for(2, kSizes.piece_bytes);
    std::array<SharedMemory, 2> mappings;
    mappings[0].share(
        {bytes, {mappings[0].introduce("gpu01").mailbox, mappings[1].introduce("gpu01").mailbox}});
    std::byte* const memory = mappings[0].map(bytes);
    SummingMember first(memory, 0, 1);
    SummingMember second(mappings[1].map(bytes), 1, 2);
    for (unsigned turn = 0; turn < 7; ++turn)
      ((order >> turn & 1) != 0 ? first : second).advance_and_release();
    for (unsigned turn = 0; turn < 10; ++turn) {
      first.advance_and_release();
      second.advance_and_release();
    }
    for (const SummingMember* member : {&first, &second}) {
      REQUIRE(member->reducer.completed() == 1);
      REQUIRE(member->tensor == std::vector<float>(member->tensor.size(), 3));
    }
    const SharedRing ring(memory, 2, kSizes.piece_bytes);
    CHECK(*reinterpret_cast<const float*>(ring.result(0).data()) == 0);  // it was released
  }
}

}  // namespace
}  // namespace sumbox
