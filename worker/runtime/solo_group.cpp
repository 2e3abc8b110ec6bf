#include "worker/runtime/solo_group.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "numeric/fold.hpp"
#include "protocol/rank_set.hpp"
#include "worker/runtime/error.hpp"
#include "worker/runtime/log.hpp"
#include "worker/runtime/request.hpp"

namespace sumbox {
namespace {

// This is more than a copy: it divides an average, rounds, and gives every NaN the same bits.
void fold_one(const Reduction& reduction, const std::byte* input, std::byte* output,
              size_t elements) {
  fold({reduction, &input, 1, output, elements});
}

// As if the input and the result had each crossed the network as 16-bit floats.
void fold_rounded(const Request& request) {
  constexpr size_t kBlockElements = 4096;
  const auto& [collective, input, output, wire] = request;
  std::array<uint16_t, kBlockElements> block;
  auto* const rounded = reinterpret_cast<std::byte*>(block.data());
  for (size_t first = 0; first < collective.count; first += kBlockElements) {
    const size_t elements = std::min(kBlockElements, collective.count - first);
    fold_one({Type::float32, wire}, &input[first * sizeof(float)], rounded, elements);
    fold_one({wire, wire, collective.op, collective.divisor}, rounded, rounded, elements);
    fold_one({wire, Type::float32}, rounded, &output[first * sizeof(float)], elements);
  }
}

void carry_out(const Request& request) {
  const auto& [collective, input, output, wire] = request;
  if (output.empty()) return;
  if (copies(collective.kind)) {
    // In place, the memory may be read-only.
    if (input.data() != output.data()) std::ranges::copy(input, output.begin());
  } else if (is_half(wire)) {
    fold_rounded(request);
  } else {
    fold_one(collective.reduction(), input.data(), output.data(), collective.count);
  }
}

}  // namespace

SoloGroup::SoloGroup(const Settings& settings)
    : own_name_(name_rank(0, settings.join.host)), wire_(settings.wire) {
  if (settings.debug) log_line("rank 0 of 1 joined: a group of one rank needs no box");
}

Ticket SoloGroup::post(const sumbox_collective& collective) {
  const Request request = make_request(collective, 0, 1, wire_);
  const std::lock_guard lock(mutex_);
  throw_if_failed();
  carry_out(request);
  completions_.raise();
  return ++completed_;
}

void SoloGroup::wait(Ticket ticket, Time /*until*/) {
  const std::lock_guard lock(mutex_);
  check_ticket(ticket, completed_);
}

void SoloGroup::abort(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (failure_) return;
  failure_ = {Status::aborted, own_name_ + " " + printable(describe_abort(reason))};
  completions_.raise();
}

void SoloGroup::close(Time /*until*/) {
  const std::lock_guard lock(mutex_);
  throw_if_failed();
}

int SoloGroup::completion_descriptor() {
  const std::lock_guard lock(mutex_);
  return completions_.descriptor();
}

sumbox_info SoloGroup::info() {
  const std::lock_guard lock(mutex_);
  return {.rank = 0, .size = 1, .completed = completed_, .wire_type = static_cast<uint32_t>(wire_)};
}

void SoloGroup::throw_if_failed() const {
  if (failure_) throw WorkerError(*failure_);
}

}  // namespace sumbox
