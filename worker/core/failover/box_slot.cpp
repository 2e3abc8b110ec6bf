#include "worker/core/failover/box_slot.hpp"

namespace sumbox {
namespace {

constexpr Duration kLongestAvoidance = 15min;

bool is_loopback(const std::string& box) {
  const std::string host = box.substr(0, box.find(':'));
  return host == "localhost" || parse_ipv4(host).value_or(Ipv4{}).value >> 24 == 127;
}

}  // namespace

const message::Assignment* BoxSlot::assignment() const {
  return session_ && !session_->is_over() ? session_->assignment() : nullptr;
}

bool BoxSlot::change_token(const std::string& current) {
  token_ = token_ != current ? current : accepted_token_;
  return std::exchange(newest_token_, current) != current;
}

void BoxSlot::connect(const message::Join& join, uint32_t chunk_bytes, Duration greeting_timeout,
                      Time now) {
  // A site's token must not keep its users from trying a box on their own machine.
  const bool trusts_any_box = is_loopback(name_) && !has_known_token_;
  session_ =
      std::make_unique<Session>(Handshake::Offer{join, token_, name_, chunk_bytes, trusts_any_box},
                                greeting_timeout, io_, now);
  io_.request(io::Connect{});
}

void BoxSlot::on_event(io::Event event, Time now) {
  if (!session_) return;
  if (const auto* none = std::get_if<io::NoConnection>(&event)) {
    close(now);
    fault_ = {Status::system, none->error};
    return;
  }
  session_->on_event(std::move(event), now);
  if (session_->has_started()) fault_.reset();
}

void BoxSlot::reject(Status status, const std::string& text, Time now) {
  rejection_ = Failure{status, text};
  session_->disconnect({Status::box_lost, "cannot use this box: " + text}, now);
}

void BoxSlot::close(Time now) {
  if (!session_) return;
  fault_ = std::exchange(rejection_, {});
  if (!session_->has_started()) fault_ = session_->failure();
  if (session_->was_cut_off()) {
    avoided_until_ = now + next_avoidance_;
    next_avoidance_ = std::min(4 * next_avoidance_, kLongestAvoidance);
  }
  was_welcomed_ = session_->is_welcomed();
  if (was_welcomed_) accepted_token_ = token_;
  has_known_token_ |= session_->handshake().box_knows_token();
  earlier_counts_ = counts();
  session_.reset();
  io_.request(io::Close{});
  closed_ = now;
}

Session::Counts BoxSlot::counts() const {
  Session::Counts total = earlier_counts_;
  if (session_) total += session_->counts();
  return total;
}

}  // namespace sumbox
