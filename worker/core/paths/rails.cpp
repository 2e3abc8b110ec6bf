#include "worker/core/paths/rails.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sumbox {
namespace {

double hinted_rate(const Rail& rail) {
  constexpr uint64_t kCommonRate = 10'000'000'000;
  const Rate own = rail.nic().rate;
  const uint64_t rate = own.is_unlimited() || own == Rate{} ? kCommonRate : own.bits_per_second;
  return static_cast<double>(rail.offer().rate > 0 ? std::min(rate, rail.offer().rate) : rate);
}

}  // namespace

Rails::Rails(const Header& identity, const SessionKey& key, const message::Welcome& welcome,
             io::Paths opened, LinkIo io)
    : identity_(identity),
      sealer_(key, Sealer::Side::rank),
      io_(io),
      ports_(welcome.ports),
      lanes_(welcome.lanes),
      multicast_(identity.rank),
      reported_(opened.nics.size()) {
  std::vector<RankNic>& nics = opened.nics;
  for (size_t rail = 0; rail < nics.size(); ++rail)
    rail_of_path_.insert(rail_of_path_.end(), nics[rail].paths(nics.size()), rail);

  Header header = identity;
  for (size_t path = 0; path < rail_of_path_.size(); ++path) {
    header.path = path;
    paths_.emplace_back(header, sealer_, lanes_, *opened.pool);
  }
  std::span<Path> rest = paths_;
  for (size_t rail = 0; rail < nics.size(); ++rail) {
    const size_t count = std::ranges::count(rail_of_path_, rail);
    rails_.emplace_back(rail, std::move(nics[rail]), rest.first(count), ports_, io);
    rest = rest.subspan(count);
  }
}

Verdict Rails::open(const Incoming& datagram, Header& header) const {
  if (const Verdict verdict = read_header(datagram.bytes.bytes(), header);
      verdict != Verdict::accepted)
    return verdict;
  if (header.group != identity_.group) return Verdict::unknown_group;
  if (header.epoch != identity_.epoch) return Verdict::bad_epoch;
  if (header.rank != identity_.rank && header.rank != kEveryRank) return Verdict::bad_rank;
  if (header.lane >= lanes_) return Verdict::bad_lane;
  if (std::ranges::find(ports_, datagram.from.endpoint.address, &message::PortOffer::address) ==
      ports_.end())
    return Verdict::unknown_group;
  const bool is_space =
      header.counter_space < paths_.size() || header.counter_space == kMulticastSpace;
  if (header.path >= paths_.size() || !is_space) return Verdict::bad_path;

  const auto payload = datagram.bytes.bytes().subspan(kHeaderBytes);
  return sealer_.open(header, payload) ? Verdict::accepted : Verdict::bad_checksum;
}

void Rails::observe(const Header& header, size_t payload_bytes, Time arrived) {
  multicast_.observe(header, payload_bytes, arrived);
  const bool is_probe_reply = header.type == PacketType::probe_reply;
  if (header.rank == kEveryRank) {
    if (is_probe_reply || !listening_) return;
    for (Path& path : listener()->paths()) path.observe_clock(header.timestamp, arrived);
  } else if (is_probe_reply && header.counter >= label::kFirstPort) {
    rail_of(header.path).on_port_reply(header.counter - label::kFirstPort, payload_bytes);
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
  if (up == 1 && rail.nic().suits_multicast() && rail.offer().multicast.is_multicast())
    wanted = {rail.index(), rail.port()};
  if (wanted == listening_) return;

  listening_ = wanted;
  const Endpoint group{rail.offer().multicast, rail.offer().udp_port};
  io_.request(io::Subscribe{rail.index(), wanted ? std::optional(group) : std::nullopt});
  multicast_.listen_for(wanted ? chunk_bytes : 0);
  multicast_.restart(now);
}

void Rails::start(uint32_t chunk_bytes) {
  chunk_bytes_ = chunk_bytes;
  if (multicast_.is_listening()) multicast_.listen_for(chunk_bytes);
  std::vector<PathBalancer::Hint> hints;
  for (Rail& rail : rails_) {
    rail.start(chunk_bytes);
    for (Path& path : rail.paths()) {
      path.start(chunk_bytes);
      hints.push_back({rail.index(), hinted_rate(rail) / rail.paths().size()});
    }
  }
  balancer_.emplace(hints);
  for (size_t path = 0; path < paths_.size(); ++path)
    balancer_->set_usable(path, paths_[path].is_up());
  io_.request(io::CountBacklog{chunk_bytes});
}

uint32_t Rails::max_in_flight() const {
  return backlog_.on_rails(std::max<size_t>(std::ranges::count_if(rails_, &Rail::is_up), 1));
}

bool Rails::maintain(Time now, Duration round_trip, Outbox& outbox) {
  bool has_changed = false;
  for (size_t index = 0; index < paths_.size(); ++index) {
    paths_[index].maintain(now, round_trip, outbox);
    has_changed |= balancer_->set_usable(index, paths_[index].is_up());
  }
  for (Rail& rail : rails_) rail.maintain(now, outbox);
  update_listening(chunk_bytes_, now);
  if (multicast_.is_time_to_probe(now)) {
    paths_[balancer_->current()].send_probe({.padding = chunk_bytes_, .flags = flag::kMulticast},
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

void Rails::report_changes() {
  for (const Rail& rail : rails_) {
    const Reported state{rail.port(), rail.is_up(), rail.reaches()};
    const std::optional<Reported> old = std::exchange(reported_[rail.index()], state);
    if (old == state) continue;
    io_.send(rail.state());
    if (!state.up && (!old || old->up) && std::ranges::any_of(rails_, &Rail::is_up)) {
      io_.warn(fmt::format(
          "{} gets no answer from the box's port {}, so the other NICs carry on without it until "
          "it does: check its link and its MTU",
          rail.nic().name, to_string(rail.offer().address)));
    }
    for (size_t path = 0; balancer_ && old && old->port != state.port && path < paths_.size();
         ++path) {
      if (rail_of_path_[path] == rail.index()) balancer_->forget_delay(path);
    }
  }
}

void Rails::send_note(const Message& message, Time now, Outbox& outbox) {
  do {
    note_path_ = (note_path_ + 1) % paths_.size();
  } while (!balancer_->is_usable(note_path_));
  paths_[note_path_].expect_answer(now);
  paths_[note_path_].send_note(encode_note(message), outbox);
}

void Rails::send_last_note(const Message& message) {
  const std::string line = encode_note(message);
  Outbox outbox(paths_.size());
  for (const Path& path : paths_) path.send_note(line, outbox);
  io_.request(io::SendDatagrams{std::move(outbox)});
}

}  // namespace sumbox
