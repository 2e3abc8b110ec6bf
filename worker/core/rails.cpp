#include "worker/core/rails.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sumbox {
namespace {

// Bonds and routers put each flow on one of their links, so there a rail needs many.
size_t paths_for(const HostNic& nic, size_t rails) {
  const bool is_spread =
      nic.is_bond || std::ranges::any_of(nic.routes, &HostNic::Route::has_gateway);
  return std::min<size_t>(is_spread ? 8 : 2, kMaxPaths / rails);
}

double hinted_rate(const Rail& rail) {
  constexpr uint64_t kCommonRate = 10'000'000'000;
  const Rate own = rail.nic().rate;
  const uint64_t rate = own.is_unlimited() || own == Rate{} ? kCommonRate : own.bits_per_second;
  return static_cast<double>(rail.offer().rate > 0 ? std::min(rate, rail.offer().rate) : rate);
}

}  // namespace

Rails::Rails(const Header& identity, const SessionKey& key, const message::Welcome& welcome,
             std::vector<HostNic> nics, Host& host)
    : sealer_(key, Sealer::Side::rank),
      host_(host),
      ports_(welcome.ports),
      multicast_(identity.rank),
      reported_(nics.size()) {
  for (size_t rail = 0; rail < nics.size(); ++rail) {
    rail_of_path_.insert(rail_of_path_.end(), paths_for(nics[rail], nics.size()), rail);
  }
  const uint32_t largest_mtu = std::ranges::max(ports_, {}, &message::PortOffer::mtu).mtu;
  pool_ = &host.open(rail_of_path_, chunk_bytes_for(largest_mtu));

  Header header = identity;
  for (size_t path = 0; path < rail_of_path_.size(); ++path) {
    header.path = path;
    paths_.emplace_back(header, sealer_, welcome.lanes, *pool_);
  }
  std::span<Path> rest = paths_;
  for (size_t rail = 0; rail < nics.size(); ++rail) {
    const size_t count = std::ranges::count(rail_of_path_, rail);
    rails_.emplace_back(rail, std::move(nics[rail]), rest.first(count), ports_, host);
    rest = rest.subspan(count);
  }
}

Verdict Rails::check(const Header& header, Ipv4 from) const {
  if (std::ranges::find(ports_, from, &message::PortOffer::address) == ports_.end())
    return Verdict::unknown_group;
  const bool is_tally = header.tally < paths_.size() || header.tally == kMulticastTally;
  return header.path < paths_.size() && is_tally ? Verdict::accepted : Verdict::bad_path;
}

void Rails::observe(const Header& header, size_t payload_bytes, Time arrived) {
  multicast_.observe(header, payload_bytes, arrived);
  const bool is_probe_reply = header.type == PacketType::probe_reply;
  if (header.rank == kEveryRank) {
    if (is_probe_reply || !listening_) return;
    for (Path& path : listener()->paths()) path.observe_clock(header.timestamp, arrived);
  } else if (is_probe_reply && header.counter >= label::kFirstScout) {
    rail_of(header.path).on_scout_reply(header.counter - label::kFirstScout, payload_bytes);
  } else if (header.type != PacketType::note) {  // those come unasked, and prove only one way
    paths_[header.path].observe(header, payload_bytes, arrived);
  }
}

Header Rails::header(PacketType type, uint8_t path, uint8_t lane, Time now) {
  paths_[path].expect_answer(now);
  Header header = paths_[path].header(type, lane, now);
  header.flags = multicast_.hears() ? flag::kMulticast : 0;
  return header;
}

void Rails::update_listening(uint32_t chunk_bytes, Time now) {
  const auto up = std::ranges::count_if(rails_, &Rail::is_up);
  if (up == 0) return;
  const Rail& rail = *std::ranges::find_if(rails_, &Rail::is_up);
  std::optional<Subscription> wanted;
  if (up == 1 && !rail.nic().is_bond && rail.offer().multicast.is_multicast())
    wanted = {rail.index(), rail.port()};
  if (wanted == listening_) return;

  host_.stop_listening();
  listening_ = wanted;
  multicast_.listen_for(wanted && host_.listen(rail.index(), rail.offer()) ? chunk_bytes : 0);
  multicast_.restart(now);
}

void Rails::start(uint32_t chunk_bytes) {
  chunk_bytes_ = chunk_bytes;
  if (multicast_.is_listening()) multicast_.listen_for(chunk_bytes);
  std::vector<Splitter::Hint> hints;
  for (Rail& rail : rails_) {
    rail.start(chunk_bytes);
    for (Path& path : rail.paths()) {
      path.start(chunk_bytes);
      hints.push_back({rail.index(), hinted_rate(rail) / rail.paths().size()});
    }
  }
  splitter_.emplace(hints);
  for (size_t path = 0; path < paths_.size(); ++path)
    splitter_->set_usable(path, paths_[path].is_up());
  count_buffers();
}

void Rails::count_buffers() {
  const size_t up = std::ranges::count_if(rails_, &Rail::is_up);
  max_in_flight_ = host_.max_in_flight(chunk_bytes_, std::max<size_t>(up, 1));
}

bool Rails::maintain(Time now, Duration round_trip, Outbox& outbox) {
  bool has_changed = false;
  for (size_t index = 0; index < paths_.size(); ++index) {
    paths_[index].maintain(now, round_trip, outbox);
    has_changed |= splitter_->set_usable(index, paths_[index].is_up());
  }
  if (has_changed) count_buffers();
  for (Rail& rail : rails_) rail.maintain(now, outbox);
  update_listening(chunk_bytes_, now);
  if (multicast_.is_time_to_probe(now)) {
    paths_[splitter_->current()].send_probe({.padding = chunk_bytes_, .flags = flag::kMulticast},
                                            outbox);
  }
  return has_changed;
}

Time Rails::deadline(Duration round_trip) const {
  Time deadline = kNever;
  for (const Path& path : paths_) deadline = std::min(deadline, path.deadline(round_trip));
  for (const Rail& rail : rails_) deadline = std::min(deadline, rail.deadline());
  return deadline;
}

void Rails::report_changes(std::vector<Message>& messages) {
  for (const Rail& rail : rails_) {
    const Reported state{rail.port(), rail.is_up(), rail.reaches()};
    const std::optional<Reported> old = std::exchange(reported_[rail.index()], state);
    if (old == state) continue;
    messages.emplace_back(rail.state());
    if (!state.up && (!old || old->up) && std::ranges::any_of(rails_, &Rail::is_up)) {
      host_.warn(fmt::format(
          "{} gets no answer from the box's port {}, so the other NICs carry on without it until "
          "it does: check its link and its MTU",
          rail.nic().name, to_string(rail.offer().address)));
    }
    for (size_t path = 0; splitter_ && old && old->port != state.port && path < paths_.size();
         ++path) {
      if (rail_of_path_[path] == rail.index()) splitter_->forget_delay(path);
    }
  }
}

void Rails::send_note(const Message& message, Time now, Outbox& outbox) {
  do {
    note_path_ = (note_path_ + 1) % paths_.size();
  } while (!splitter_->is_usable(note_path_));
  paths_[note_path_].expect_answer(now);
  paths_[note_path_].send_note(encode_note(message), outbox);
}

void Rails::send_farewell(const Message& message, Outbox& outbox) {
  const std::string line = encode_note(message);
  for (const Path& path : paths_) path.send_note(line, outbox);
}

}  // namespace sumbox
