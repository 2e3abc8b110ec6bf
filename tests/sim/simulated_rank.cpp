#include "tests/sim/simulated_rank.hpp"

#include <fmt/core.h>

namespace sumbox::sim {
namespace {

constexpr uint64_t kJoinTimeoutMs = 20'000;

}  // namespace

SimulatedRank::SimulatedRank(const Surroundings& surroundings, size_t job, uint32_t rank,
                             std::shared_ptr<const std::vector<Workload>> workloads)
    : world_(surroundings),
      job_(world_.scenario.jobs[job]),
      job_name_(fmt::format("job{}", job)),
      rank_(rank),
      quirks_(job_.quirks.contains(rank) ? job_.quirks.at(rank) : Quirks()),
      program_(quirks_.program ? *quirks_.program : job_.program),
      workloads_(std::move(workloads)),
      alarm_(world_.scheduler, [this] { turn(); }) {
  std::vector<Rate> rates = quirks_.nics.empty() ? job_.nics : quirks_.nics;
  if (rates.empty()) rates = {quirks_.rate.value_or(world_.scenario.rank_rate)};
  for (const Rate rate : rates) {
    const Ipv4 nic = address_of_nic(job, rank, nics_.size());
    world_.network.attach(nic, rate, rank, [this](const Packet& packet) { on_packet(packet); });
    if (world_.scenario.is_cabled_straight)
      world_.network.cable(nic, address_of_port((rank + nics_.size()) % world_.scenario.ports));
    nics_.push_back(nic);
  }
  if (quirks_.never_joins) {
    outcome_.ended = 0s;
  } else {
    world_.scheduler.after(job_.start + world_.random.up_to(200us), [this] { join(); });
  }
}

std::vector<HostNic> SimulatedRank::nics(std::span<const message::PortOffer> ports) {
  std::vector<HostNic> nics;
  for (const Ipv4 address : nics_) {
    HostNic nic{.name = fmt::format("eth{}", nics.size()), .address = address};
    for (size_t port = 0; port < ports.size(); ++port)
      nic.routes.push_back({static_cast<uint8_t>(port), kMaxMtu});
    nics.push_back(std::move(nic));
  }
  return nics;
}

BufferPool& SimulatedRank::open(std::span<const uint8_t> rail_of_path, uint32_t chunk_bytes) {
  for (const uint8_t rail : rail_of_path)
    paths_.push_back({nics_[rail], static_cast<uint16_t>(40000 + paths_.size())});
  return pool_.emplace(world_.scenario.socket_packets + 64, chunk_bytes);
}

bool SimulatedRank::listen(uint8_t rail, const message::PortOffer& port) {
  subscription_ = {port.multicast, nics_[rail]};
  world_.network.subscribe(port.multicast, nics_[rail]);
  return true;
}

void SimulatedRank::stop_listening() {
  if (const auto old = std::exchange(subscription_, {}))
    world_.network.unsubscribe(old->first, old->second);
}

void SimulatedRank::join() {
  session_.emplace(message::Join{.tenant = tenant_name(job_.tenant),
                                 .job = job_name_,
                                 .rank = rank_,
                                 .size = job_.ranks,
                                 .host = fmt::format("gpu{}", rank_),
                                 .timeout_ms = kJoinTimeoutMs},
                   kSimulatedToken, "box:7400", static_cast<Host&>(*this), world_.scheduler.now());
  connection_ =
      world_.box.connect(nics_.front(), [this](const Message* message) { on_message(message); });
  turn();
}

void SimulatedRank::on_message(const Message* message) {
  if (!session_ || is_connection_cut_) return;
  if (message != nullptr) {
    session_->receive(*message, world_.scheduler.now());
  } else {
    session_->disconnected();
  }
  turn();
}

void SimulatedRank::on_packet(const Packet& packet) {
  if (!session_ ||
      (!packet.to.address.is_multicast() && std::ranges::count(paths_, packet.to) == 0))
    return;
  if (socket_.size() > world_.scenario.socket_packets + 8) {
    ++outcome_.socket_overflows;
    return;
  }
  socket_.emplace_back(packet, world_.scheduler.now());
  turn();
}

void SimulatedRank::turn() {
  const Time now = world_.scheduler.now();
  if (!session_) return;
  if (const Duration pause = world_.scenario.pause; pause > 0s && now >= next_pause_) {
    paused_until_ = now + world_.random.up_to(pause);
    next_pause_ = paused_until_ + 1ns + world_.random.up_to(world_.scenario.runs_per_pause * pause);
  }
  if (now < paused_until_) return alarm_.by(paused_until_);

  for (const auto& [packet, arrived] : socket_) {
    session_->receive({*packet.bytes, packet.from.address, arrived}, now);
  }
  socket_.clear();
  if (session_->has_started()) run_program();
  for (bool more = true; more; outbox_.clear()) {
    session_->poll(now, outbox_);
    more = outbox_.full();
    for (const Outgoing& datagram : outbox_.pending())
      world_.network.send(paths_[datagram.lane], datagram);
  }
  for (Message& message : session_->take_messages()) {
    if (!is_connection_cut_) world_.box.send(connection_, std::move(message));
  }
  if (session_->has_ended()) return exit();
  alarm_.by(std::min(session_->deadline(), next_post_.value_or(kNever)));
}

void SimulatedRank::on_start() {
  Scheduler& scheduler = world_.scheduler;
  outcome_.started = scheduler.elapsed();
  outcome_.chunk_bytes = session_->stream().shape().chunk_bytes;
  const auto arrange = [&](std::optional<Duration> delay, const std::function<void()>& event) {
    if (!delay) return;
    scheduler.after(*delay, [this, event] {
      if (session_) event();
    });
  };
  arrange(quirks_.killed_at, [this] {
    outcome_.struck = world_.scheduler.elapsed();
    exit();
  });
  arrange(quirks_.cut_off_at, [this] {
    outcome_.struck = world_.scheduler.elapsed();
    is_connection_cut_ = true;
    for (const Ipv4 nic : nics_) world_.network.cut(nic);
  });
  arrange(quirks_.changes_address_at, [this] {
    for (Endpoint& path : paths_) path.port += kMaxPaths;
  });
  arrange(quirks_.loses_connection_at, [this] { is_connection_cut_ = true; });
  if (const std::optional<Outage>& outage = quirks_.nic_outage) {
    const Ipv4 nic = nics_[outage->index];
    arrange(outage->from, [this, nic] { world_.network.cut(nic); });
    arrange(outage->until, [this, nic] { world_.network.cut(nic, false); });
  }
}

void SimulatedRank::run_program() {
  const Time now = world_.scheduler.now();
  if (!outcome_.started) on_start();
  const Stream& stream = session_->stream();
  while (outcome_.completed.size() < stream.completed()) {
    outcome_.wrong_results +=
        !(*workloads_)[outcome_.completed.size()].is_right(rank_, pending_.front());
    outcome_.completed.push_back(world_.scheduler.elapsed());
    pending_.pop_front();  // a sanitizer would see any later use of its memory
  }
  while (session_->phase() == Session::Phase::running && stream.posted() < program_.size() &&
         pending_.size() < job_.most_pending) {
    if (!next_post_) next_post_ = now + program_[stream.posted()].compute_before + quirks_.late_by;
    if (now < *next_post_) return;
    next_post_.reset();
    session_->post(pending_.emplace_back((*workloads_)[stream.posted()].prepare(rank_)).request);
  }
  if (session_->phase() == Session::Phase::running && stream.completed() == program_.size()) {
    session_->leave();
    if (const auto patience = quirks_.gives_up_closing_after)
      world_.scheduler.after(*patience, [this] { exit(); });
  }
}

void SimulatedRank::exit() {
  if (!session_) return;
  outcome_.ended = world_.scheduler.elapsed();
  if (session_->phase() == Session::Phase::failed) outcome_.failure = session_->failure();
  if (session_->has_started()) {
    outcome_.gets_multicast = session_->gets_multicast();
    for (const Rail& rail : session_->rails()) outcome_.rails.push_back(rail.state());
    outcome_.resent = session_->stream().counts().resent;
  }
  if (!is_connection_cut_) world_.box.disconnect(connection_);
  session_.reset();
  pool_.reset();  // which checks that every buffer is back
}

}  // namespace sumbox::sim
