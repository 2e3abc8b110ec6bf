#include "worker/runtime/local/pipeline.hpp"

#include <cstring>

#include "numeric/fold.hpp"

namespace sumbox {
namespace {

constexpr size_t kSliceAlignment = 4 * kKiB;

// What a block computes when the box is to finish the job: nothing is divided or rounded yet.
Reduction partial_of(const Reduction& whole) {
  return {whole.input, is_half(whole.input) ? Type::float32 : whole.input,
          whole.op == Op::avg ? Op::sum : whole.op};
}

}  // namespace

Pipeline::Pipeline(const Blocks& blocks, uint32_t rank, SharedRing& ring,
                   const std::vector<Carrier>& carriers)
    : blocks_(blocks),
      rank_(rank),
      slice_bytes_(SharedRing::kPieceBytes / blocks.slices() / kSliceAlignment * kSliceAlignment),
      ring_(ring),
      carriers_(carriers) {}

uint64_t Pipeline::add(const Request& all_reduce) {
  uncut_.push_back(all_reduce);
  return ++added_;
}

bool Pipeline::advance() {
  bool moved = stage();
  moved |= fold_and_post();
  moved |= collect();
  moved |= drain();
  return moved;
}

// Once this member has drained all that it staged, every member has folded its inputs. No result is
// written until it stages again, but a slower member may have yet to read some. That member then
// releases the results, in its own time.
void Pipeline::release_memory() {
  if (drained_ < staged_) return;
  ring_.release_own_inputs();
  if (ring_.passed(SharedRing::Step::drained) == drained_) ring_.release_results();
}

bool Pipeline::stage() {
  if (uncut_.empty() || staged_ - drained_ == SharedRing::kDepth) return false;
  const Piece& piece = piece_at(staged_) = cut_piece();
  const size_t size = size_of(piece.reduction.input);
  for (uint32_t slice = 0; slice < blocks_.slices(); ++slice) {
    if (carries(slice)) continue;  // it is folded from where it lies
    const auto [first, elements, place] = slice_of(piece, slice);
    std::memcpy(ring_.input(staged_, member_) + place, piece.input + first * size, elements * size);
  }
  ring_.publish(SharedRing::Step::staged, ++staged_);
  return true;
}

bool Pipeline::fold_and_post() {
  if (folded_ == staged_ || folded_ >= ring_.passed(SharedRing::Step::staged)) return false;
  Piece& piece = piece_at(folded_);
  const Reduction& whole = piece.reduction;
  if (blocks_.count() == 1 && member_ < blocks_.slices()) {
    fold_slice(member_, whole, ring_.result(folded_) + slice_of(piece, member_).place);
  }
  for (const Carrier& carrier : carriers_) {
    const Slice slice = slice_of(piece, carrier.slice);
    const Reduction partial = partial_of(whole);
    std::byte* const sum = ring_.input(folded_, member_) + slice.place;  // stage() left it free
    fold_slice(carrier.slice, partial, sum);
    piece.tickets[carrier.slice] =
        carrier.group->post({.input = sum,
                             .output = ring_.result(folded_) + slice.place,
                             .count = slice.elements,
                             .type = static_cast<uint32_t>(partial.output),
                             .op = static_cast<uint32_t>(whole.op),
                             .output_type = static_cast<uint32_t>(whole.output),
                             .divisor = whole.divisor},
                            piece.wire);
  }
  ++folded_;
  return true;
}

bool Pipeline::collect() {
  if (collected_ == folded_) return false;
  for (const Carrier& carrier : carriers_) {
    const Ticket ticket = piece_at(collected_).tickets[carrier.slice];
    if (carrier.group->progress().completed < ticket) return false;
  }
  ring_.publish(SharedRing::Step::reduced, ++collected_);
  return true;
}

bool Pipeline::drain() {
  if (drained_ == collected_ || drained_ >= ring_.passed(SharedRing::Step::reduced)) return false;
  const Piece& piece = piece_at(drained_);
  const size_t size = size_of(piece.reduction.output);
  for (uint32_t slice = 0; slice < blocks_.slices(); ++slice) {
    const auto [first, elements, place] = slice_of(piece, slice);
    std::memcpy(piece.output + first * size, ring_.result(drained_) + place, elements * size);
  }
  if (piece.is_last) ++completed_;
  ring_.publish(SharedRing::Step::drained, ++drained_);
  return true;
}

Pipeline::Piece Pipeline::cut_piece() {
  const auto& [collective, input, output, wire] = uncut_.front();
  const Reduction reduction = collective.reduction();
  const uint64_t most = slice_bytes_ / size_of(partial_of(reduction).output) * blocks_.slices();
  const uint64_t left = collective.count - offset_;
  const Piece piece{reduction,
                    input.data() + offset_ * size_of(reduction.input),
                    output.data() + offset_ * size_of(reduction.output),
                    std::min(most, left),
                    left <= most,
                    wire};
  offset_ = piece.is_last ? 0 : offset_ + most;
  if (piece.is_last) uncut_.pop_front();
  return piece;
}

Pipeline::Slice Pipeline::slice_of(const Piece& piece, uint32_t slice) const {
  const size_t each = (piece.elements + blocks_.slices() - 1) / blocks_.slices();
  const size_t first = std::min(slice * each, piece.elements);
  return {first, std::min(each, piece.elements - first), slice * slice_bytes_};
}

void Pipeline::fold_slice(uint32_t slice, const Reduction& reduction, std::byte* output) {
  const Piece& piece = piece_at(folded_);
  const auto [first, elements, place] = slice_of(piece, slice);
  const uint32_t members = blocks_.members_of(block_);
  std::array<const std::byte*, Blocks::kMaxWidth> inputs{};
  for (uint32_t member = 0; member < members; ++member) {
    inputs[member] = ring_.input(folded_, member) + place;
  }
  inputs[member_] = piece.input + first * size_of(reduction.input);
  fold({reduction, inputs.data(), members, output, elements});
}

}  // namespace sumbox
