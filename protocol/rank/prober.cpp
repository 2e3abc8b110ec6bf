#include "protocol/rank/prober.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace sumbox {
namespace {

// With 30% loss each way, 16 rounds all fail about once in 50,000 tries.
constexpr uint32_t kEnoughRounds = 16;
constexpr Duration kShortestProbeRound = 10ms;
constexpr Duration kLongestProbeRound = 200ms;
constexpr Duration kProbeTimeout = 5s;  // for a step that gets no answer at all
// A thousand full-size probes at one instant would overflow a switch, and look like a small MTU.
constexpr Duration kStaggerPerRank = 8us;

// What to try when full-size packets vanish: common MTUs, and those left by tunnels.
constexpr std::array<uint32_t, 8> kCommonMtus = {9000, 8000, 4000, 3000, 1500, 1400, 1280, kMinMtu};

// A reply carries its probe's label, which tells the steps and the ports apart.
constexpr uint16_t kBatchLabel = 0x100;
constexpr uint16_t kFirstPortLabel = 0x200;

}  // namespace

Prober::Prober(const Header& identity, const message::Welcome& welcome, Host& host,
               BufferPool& pool, Time now)
    : host_(host),
      lanes_(welcome.lanes),
      stagger_(identity.rank * kStaggerPerRank),
      started_(now),
      step_started_(now),
      next_round_(now),
      round_length_(kShortestProbeRound) {
  for (uint32_t offer = 0; offer < welcome.ports.size(); ++offer) {
    const message::PortOffer& port = welcome.ports[offer];
    const std::optional<uint32_t> mtu = host.mtu_towards(port.address);
    if (!mtu || *mtu < kMinMtu) continue;
    candidates_.push_back(
        {Path(identity, port, lanes_, pool), offer, chunk_bytes_for(std::min(*mtu, port.mtu))});
  }
  if (candidates_.empty()) {
    failure_ = {
        Status::unreachable,
        fmt::format("has no route to the box's data port {}: add one, or check SUMBOX_IFNAME",
                    to_string(welcome.ports.front().address))};
  }
}

void Prober::receive(const Header& header, size_t payload_bytes, Time now) {
  if (header.type != PacketType::probe_reply || failure_) return;
  if (header.counter >= kFirstPortLabel) {
    const size_t index = header.counter - kFirstPortLabel;
    if (step_ != Step::reach || index >= candidates_.size()) return;
    if (!has_some_answer()) {
      round_length_ = std::clamp((now - started_) * 3 / 2, kShortestProbeRound, kLongestProbeRound);
    }
    candidates_[index].answered = true;
    candidates_[index].path.observe(header, payload_bytes, now);
  } else if (step_ != Step::reach) {
    path().observe(header, payload_bytes, now);
    batch_answered_ |= header.counter == kBatchLabel;
    if (step_ == Step::size && payload_bytes <= candidates_[chosen_].chunk_bytes) {
      chunk_bytes_ = std::max<uint32_t>(chunk_bytes_, payload_bytes);
    }
  }
}

void Prober::poll(Time now, Outbox& outbox) {
  if (failure_) return;
  while (step_ != Step::done &&
         (has_best_answer() ||
          (now >= next_round_ && rounds_ >= kEnoughRounds && has_some_answer()))) {
    finish_step(now);
  }
  if (step_ == Step::done) return;
  if (step_ == Step::confirm) path().maintain(now, outbox);
  if (now < next_round_) return;
  if (now - step_started_ > kProbeTimeout && !has_some_answer()) {
    failure_ = explain_silence();
    return;
  }
  send_round(outbox);
  next_round_ =
      now + (++rounds_ <= kEnoughRounds ? round_length_ : std::max<Duration>(round_length_, 50ms));
}

std::optional<message::Ready> Prober::findings() const {
  if (step_ != Step::done) return std::nullopt;
  return message::Ready{candidates_[chosen_].offer, chunk_bytes_,
                        host_.max_in_flight(chunk_bytes_)};
}

bool Prober::has_best_answer() {
  switch (step_) {
    case Step::reach:
      return candidates_.front().answered;
    case Step::confirm:
      for (uint32_t lane = 0; lane < lanes_; ++lane) {
        if (!path().is_confirmed(lane)) return false;
      }
      return true;
    case Step::size:
      return chunk_bytes_ == candidates_[chosen_].chunk_bytes;
    case Step::multicast:
      return !path().is_listening() || path().hears_multicast();
    default:
      return batch_answered_;
  }
}

bool Prober::has_some_answer() {
  if (step_ == Step::reach) return std::ranges::any_of(candidates_, &Candidate::answered);
  if (step_ == Step::size) return chunk_bytes_ > 0;
  return step_ != Step::confirm;  // silence is an answer about multicast and batches
}

void Prober::finish_step(Time now) {
  const bool is_best = has_best_answer();
  if (step_ == Step::reach) {
    while (!candidates_[chosen_].answered) ++chosen_;
    host_.set_dscp(path().port().dscp);
  }
  const message::PortOffer& port = path().port();
  if (step_ == Step::size) {
    if (!is_best) {
      host_.warn(fmt::format(
          "full-size packets do not reach the box's port {}, so chunks are {} bytes instead of {}: "
          "raise the MTU of the switches in between",
          to_string(port.address), chunk_bytes_, candidates_[chosen_].chunk_bytes));
    }
    if (port.multicast.is_multicast() && host_.listen(port)) path().listen_for(chunk_bytes_);
  } else if (step_ == Step::multicast) {
    host_.set_batching(true);
  } else if (step_ == Step::batch && !is_best) {
    host_.set_batching(false);
    host_.warn(fmt::format(
        "batched (GSO) packets do not reach the box's port {}, so they are sent one by one: on a "
        "veth, run `ethtool -K PEER tx off tso off gso off tx-udp-segmentation off` on that port's "
        "peer",
        to_string(port.address)));
  }
  step_ = static_cast<Step>(static_cast<uint8_t>(step_) + 1);
  rounds_ = 0;
  step_started_ = now;
  next_round_ = step_ == Step::size ? now + stagger_ : now;
}

void Prober::send_round(Outbox& outbox) {
  const auto send = [&](std::optional<Outgoing> datagram) {
    if (datagram && !outbox.full()) outbox.push(std::move(*datagram));
  };
  const uint32_t most = candidates_[chosen_].chunk_bytes;
  switch (step_) {
    case Step::reach:
      for (size_t i = 0; i < candidates_.size(); ++i) {
        if (!candidates_[i].answered) send(candidates_[i].path.probe(0, 0, 0, kFirstPortLabel + i));
      }
      break;
    case Step::confirm:
      for (uint32_t lane = 0; lane < lanes_; ++lane) {
        if (!path().is_confirmed(lane)) send(path().probe(lane, 0));
      }
      break;
    case Step::size:
      send(path().probe(0, most));
      for (const uint32_t mtu : kCommonMtus) {
        const uint32_t bytes = chunk_bytes_for(mtu);
        if (rounds_ >= 2 && bytes < most && bytes > chunk_bytes_) send(path().probe(0, bytes));
      }
      break;
    case Step::multicast:
      send(path().probe(0, chunk_bytes_, flag::kMulticast));
      break;
    default:
      for (int copy = 0; copy < 2; ++copy) send(path().probe(0, chunk_bytes_, 0, kBatchLabel));
  }
}

Failure Prober::explain_silence() {
  const message::PortOffer& port = path().port();
  return {Status::unreachable,
          fmt::format("gets no answer from the box's data port {}: check the route, the port's "
                      "link, and that firewalls pass UDP ports {} to {}",
                      to_string(port.address), port.udp_port, port.udp_port + lanes_ - 1)};
}

}  // namespace sumbox
