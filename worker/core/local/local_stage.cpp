#include "worker/core/local/local_stage.hpp"

#include <fmt/core.h>

namespace sumbox {
namespace {

// What breaks a slice's group nearly always breaks the flat group too, which has the better
// message. Their heartbeats are not in step, so it may learn later.
constexpr Duration kSliceGrace = 2 * kHeartbeatInterval;

constexpr Chunk kIntroductions{.count = sizeof(Introduction),
                               .kind = Kind::all_gather,
                               .input = Type::uint8,
                               .output = Type::uint8};
constexpr Collective kBarrier{Chunk{.kind = Kind::barrier}};

Blocks blocks_of(const std::vector<Introduction>& all) {
  std::vector<std::string> servers;
  for (const Introduction& rank : all) {
    if (rank.server[0] == '\0') return {.ranks = static_cast<uint32_t>(all.size())};
    servers.emplace_back(rank.server.begin(), rank.server.end());
  }
  return find_blocks(servers);
}

}  // namespace

LocalStage::LocalStage(GroupTerms terms, const LocalSizes& sizes, MakePool make_pool,
                       Failover& flat, std::vector<io::Request>& requests)
    : terms_(std::move(terms)),
      sizes_(sizes),
      make_pool_(std::move(make_pool)),
      flat_(flat),
      requests_(requests) {}

bool LocalStage::advance(Time now) {
  advance_at_ = kNever;
  for (Failover& group : slice_groups_) {
    // Once the flat group has closed, every rank has every result, and no replay is needed.
    const bool is_stalled = group.state() < Failover::State::streaming;
    if (flat_.state() == Failover::State::failed || (flat_.has_ended() && is_stalled))
      group.abort(Status::aborted, "has ended: " + flat_.failure().text, now);
    group.advance(now);
  }
  if (flat_.has_ended()) {
    release_memory_at_ = blame_slice_at_ = kNever;
    return false;
  }
  check_slice_groups(now);
  if (!has_started()) set_up();
  if (!reducer_) return false;

  if (reducer_->advance()) {
    advance_at_ = now;
    release_memory_at_ = now + kIdleTimeout;
    return true;
  }
  if (now >= release_memory_at_) {
    reducer_->release_memory();
    release_memory_at_ = kNever;
  }
  return false;
}

Time LocalStage::deadline() const {
  Time deadline = std::min({advance_at_, release_memory_at_, blame_slice_at_});
  for (const Failover& group : slice_groups_) deadline = std::min(deadline, group.deadline());
  return deadline;
}

// Every rank is inside its join and heard from, so each step ends or the flat group fails.
void LocalStage::set_up() {
  if (!flat_.has_started() || flat_.log().completed() < flat_.log().posted()) return;
  switch (step_) {
    case Step::joining:
      requests_.emplace_back(io::OpenMailbox{});
      step_ = Step::opening;
      return;
    case Step::introducing:
      return share_memory();
    case Step::sharing:
      requests_.emplace_back(io::MapMemory{ring_bytes()});
      step_ = Step::mapping;
      return;
    case Step::joining_slices:
      if (!std::ranges::all_of(slice_groups_, &Failover::has_started)) return;
      return post_to_flat_group(kBarrier, Step::meeting);  // for the other ranks' slices
    case Step::meeting:
      return start_reducer();
    default:
      return;
  }
}

void LocalStage::post_to_flat_group(const Collective& collective, Step next) {
  flat_.log().post(collective);
  step_ = next;
}

void LocalStage::on_mailbox(const Introduction& own) {
  own_ = own;
  introductions_.resize(terms_.join.size);
  post_to_flat_group({kIntroductions, std::as_bytes(std::span(&own_, 1)),
                      std::as_writable_bytes(std::span(introductions_))},
                     Step::introducing);
}

void LocalStage::share_memory() {
  blocks_ = blocks_of(introductions_);
  own_.key = introductions_[0].key;
  const std::vector<Introduction> all = std::exchange(introductions_, {});
  if (blocks_.width == 1) {
    step_ = Step::running;
    return;
  }
  if (rank() == blocks_.first_of(block())) {
    io::ShareMemory share{ring_bytes()};
    for (uint32_t member = 0; member < blocks_.members_of(block()); ++member)
      share.ranks.push_back(all[rank() + member].mailbox);
    requests_.emplace_back(std::move(share));
  }
  // After this the memory is in every mailbox, so nobody waits on a sender that may have died.
  post_to_flat_group(kBarrier, Step::sharing);
}

void LocalStage::on_memory(std::byte* memory, Time now) {
  memory_ = memory;
  for (uint32_t slice = 0; blocks_.count() > 1 && slice < blocks_.slices(); ++slice) {
    if (blocks_.carrier_of(block(), slice) != rank()) continue;
    GroupTerms terms = terms_;
    terms.join.rank = block();
    terms.join.size = blocks_.count();
    terms.join.key = fmt::format("{:016x}{:016x} slice {}", own_.key[0], own_.key[1], slice);
    terms.join.slice_of = {blocks_.ranks, blocks_.width, slice};
    terms.join.nonce += 1 + slice;
    slices_.push_back(slice);
    slice_groups_.emplace_back(std::move(terms), make_pool_, requests_, slices_.size(), now);
  }
  step_ = Step::joining_slices;
  advance_at_ = now;
}

void LocalStage::on_no_memory(const std::string& error, Time now) {
  flat_.abort(Status::system,
              "cannot combine locally (SUMBOX_LOCAL_REDUCE=0 turns that off): " + error, now);
}

void LocalStage::start_reducer() {
  std::vector<ReplayLog*> logs(blocks_.slices());
  for (size_t i = 0; i < slices_.size(); ++i) logs[slices_[i]] = &slice_groups_[i].log();
  reducer_.emplace(blocks_, rank(), sizes_, memory_, std::move(logs), requests_);
  step_ = Step::running;
}

// One that has failed does no harm until it is needed.
void LocalStage::check_slice_groups(Time now) {
  const auto failed = std::ranges::find(slice_groups_, Failover::State::failed, &Failover::state);
  if (failed == slice_groups_.end() || (reducer_ && reducer_->is_idle())) {
    blame_slice_at_ = kNever;
    return;
  }
  blame_slice_at_ = std::min(blame_slice_at_, now + kSliceGrace);
  if (now < blame_slice_at_) return;
  const uint32_t slice = slices_[failed - slice_groups_.begin()];
  flat_.abort(failed->failure().status,
              fmt::format("cannot carry its server's slice {}: {}", slice, failed->failure().text),
              now);
}

}  // namespace sumbox
