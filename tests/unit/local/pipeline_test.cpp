#include "worker/runtime/local/pipeline.hpp"

#include <doctest/doctest.h>

#include "worker/runtime/local/mailbox.hpp"
#include "worker/runtime/request.hpp"

namespace sumbox {
namespace {

// One of two ranks on a server, which sums a tensor of three pieces in place.
struct SummingMember {
  SummingMember(SharedRing::Files files, uint32_t rank, float value)
      : ring(std::move(files), 2, rank),
        pipeline({.ranks = 2, .width = 2}, rank, ring, no_carriers),
        tensor(3 * SharedRing::kPieceBytes / sizeof(float), value) {
    pipeline.add(make_request(
        {.input = tensor.data(), .output = tensor.data(), .count = tensor.size()}, rank, 2));
  }

  void advance_and_release() {
    pipeline.advance();
    pipeline.release_memory();
  }

  std::vector<Carrier> no_carriers;
  SharedRing ring;
  Pipeline pipeline;
  std::vector<float> tensor;
};

TEST_CASE("releasing a ring's memory harms no sum, however far one member is behind") {
  for (unsigned order = 0; order < 128; ++order) {  // a bit for whose turn each of the first is
    const Mailbox mailbox;
    SharedRing::Files files = SharedRing::make_files(2);
    mailbox.send(mailbox.address(), files);
    SummingMember first(std::move(files), 0, 1);
    SummingMember second(mailbox.take(), 1, 2);
    for (unsigned turn = 0; turn < 7; ++turn)
      ((order >> turn & 1) != 0 ? first : second).advance_and_release();
    for (unsigned turn = 0; turn < 10; ++turn) {
      first.advance_and_release();
      second.advance_and_release();
    }
    for (const SummingMember* member : {&first, &second}) {
      REQUIRE(member->pipeline.completed() == 1);
      REQUIRE(member->tensor == std::vector<float>(member->tensor.size(), 3));
    }
    CHECK(*reinterpret_cast<const float*>(first.ring.result(0)) == 0);  // it was released
  }
}

}  // namespace
}  // namespace sumbox
