#include "worker/core/contact.hpp"

namespace sumbox {
namespace {

constexpr Duration kLongestShunning = 15min;

bool is_loopback(const std::string& box) {
  const std::string host = box.substr(0, box.find(':'));
  return host == "localhost" || parse_ipv4(host).value_or(Ipv4{}).value >> 24 == 127;
}

}  // namespace

const message::Deal* Contact::deal() const {
  return session_ && !session_->is_over() ? session_->deal() : nullptr;
}

bool Contact::change_token(const std::string& current) {
  token_ = token_ != current ? current : accepted_token_;
  return std::exchange(newest_token_, current) != current;
}

void Contact::open(std::unique_ptr<Link> link, Session::Offer offer, Time now) {
  // A site's token must not keep its users from trying a box on their own machine.
  offer.trusts_any_box = is_loopback(name_) && !has_known_token_;
  link_ = std::move(link);
  session_ = std::make_unique<Session>(std::move(offer), name_, link_->host(), now);
  receive(now);  // a connection can fail at once
}

void Contact::fail_to_open(Failure fault, Time now) {
  fault_ = std::move(fault);
  was_welcomed_ = false;
  closed_ = now;
}

void Contact::receive(Time now) {
  if (!session_) return;
  link_->receive(*session_, now);
  if (session_->has_started()) fault_.reset();
}

Time Contact::send(Time now) { return session_ ? link_->send(*session_, now) : kNever; }

void Contact::reject(Status status, const std::string& text, Time now) {
  objection_ = Failure{status, text};
  session_->part({Status::box_lost, "cannot use this box: " + text}, now);
}

void Contact::close(Time now) {
  if (!session_) return;
  send(now);  // its last words
  fault_ = std::exchange(objection_, {});
  if (!session_->has_started()) fault_ = session_->failure();
  if (session_->was_cut_off()) {
    shunned_until_ = now + next_shunning_;
    next_shunning_ = std::min(4 * next_shunning_, kLongestShunning);
  }
  was_welcomed_ = session_->is_welcomed();
  if (was_welcomed_) accepted_token_ = token_;
  has_known_token_ |= session_->box_knows_token();
  earlier_counts_ = counts();
  session_.reset();
  link_.reset();
  closed_ = now;
}

Session::Counts Contact::counts() const {
  Session::Counts total = earlier_counts_;
  if (session_) total += session_->counts();
  return total;
}

}  // namespace sumbox
