#include "worker/core/dealer.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sumbox {
namespace {

// For the other boxes, once one is ready. One that comes later is taken in by a new deal.
constexpr Duration kWaitForOthers = 500ms;
// The boxes that it has only just left are known to work, and it left them to gain one.
constexpr Duration kWaitForThoseLeft = 3s;
// Every deal pauses the job, so a box that comes and goes must not cause many.
constexpr Duration kShortestDeal = 2s;
constexpr int kMostCaution = 8;

bool is_spare(const Contact& contact) {
  return contact.is(Session::Phase::started) && contact.deal() == nullptr;
}

bool is_staying(const Contact& contact) { return !contact.session()->is_draining(); }

}  // namespace

bool Dealer::check_sizes(std::span<Contact> contacts, Time now) {
  bool all_fit = true;
  for (Contact& contact : contacts) {
    if (!is_spare(contact)) continue;
    const uint32_t bytes = contact.session()->shape().chunk_bytes;
    if (bytes < chunk_bytes_) {
      contact.reject(Status::unreachable,
                     fmt::format("the way to the box at {} carries chunks of {} bytes, and this "
                                 "group's have {}: raise its MTU",
                                 contact.name(), bytes, chunk_bytes_),
                     now);
    } else if (bytes > chunk_bytes_) {  // the next session is told the size
      contact.session()->part({Status::box_lost, "rejoins with smaller chunks"}, now);
    }
    all_fit &= bytes == chunk_bytes_;
  }
  return all_fit;
}

void Dealer::deal(std::span<Contact> contacts, Time now) {
  due_ = kNever;
  if (chunk_bytes_ > 0) check_sizes(contacts, now);
  if (std::ranges::none_of(contacts, is_spare)) {
    first_spare_ = kNever;
    return;
  }
  first_spare_ = std::min(first_spare_, now);
  const Time until = first_spare_ + (wanted_ > 0 ? kWaitForThoseLeft * caution_ : kWaitForOthers);
  const auto is_settled = [](const Contact& each) { return is_spare(each) || each.is_down(); };
  if (now < until && !std::ranges::all_of(contacts, is_settled)) {
    due_ = until;
    return;
  }
  first_spare_ = kNever;

  std::vector<Contact*> chosen;
  for (Contact& contact : contacts) {
    if (is_spare(contact)) chosen.push_back(&contact);
  }
  if (std::ranges::any_of(chosen, [](const Contact* each) { return is_staying(*each); }))
    std::erase_if(chosen, [](const Contact* each) { return !is_staying(*each); });
  if (chunk_bytes_ == 0) {
    chunk_bytes_ = kMaxMtu;
    for (const Contact* each : chosen)
      chunk_bytes_ = std::min(chunk_bytes_, each->session()->shape().chunk_bytes);
    window_ = window_for(chosen, contacts.size());
    if (!check_sizes(contacts, now)) {
      due_ = now;
      return;
    }
  }

  message::Deal deal{.round = ++round_, .window = window_};
  for (const Contact* each : chosen) deal.weights.push_back(each->session()->capacity_mbit());
  for (const Contact* each : chosen) {
    each->session()->announce(deal);
    ++deal.part;
  }
  // Where joins are slow, it would otherwise change one box for another without end.
  if (wanted_ > 0) caution_ = chosen.size() < wanted_ ? std::min(2 * caution_, kMostCaution) : 1;
  wanted_ = 0;
  dealt_ = now;
}

// Enough for every listed box to have a window like the widest.
uint32_t Dealer::window_for(std::span<Contact* const> chosen, size_t listed) const {
  uint32_t widest = 0;
  for (const Contact* each : chosen) widest = std::max(widest, each->session()->shape().window);
  uint32_t window = Shape::kMinWindow;
  while (window < widest * listed && is_useful_window(2 * window, chunk_bytes_)) window *= 2;
  return window;
}

std::optional<std::string> Dealer::reconsider(std::span<Contact> contacts, Time now) {
  const Time earliest = dealt_ + kShortestDeal * caution_;
  due_ = now < earliest ? earliest : kNever;
  if (due_ != kNever) return std::nullopt;
  check_sizes(contacts, now);

  std::optional<std::string> reason;
  const bool has_somewhere_to_stay = std::ranges::any_of(
      contacts, [](const Contact& each) { return each.deal() != nullptr && is_staying(each); });
  for (const Contact& each : contacts) {
    if (is_spare(each) && is_staying(each))
      reason = "regroups to take in the box at " + each.name();
    if (each.deal() != nullptr && !is_staying(each) && has_somewhere_to_stay)
      reason = "regroups to leave the box at " + each.name() + ", which is draining";
  }
  const auto is_wanted = [](const Contact& each) {
    return (is_spare(each) || each.deal() != nullptr) && is_staying(each);
  };
  if (reason) wanted_ = std::ranges::count_if(contacts, is_wanted);
  return reason;
}

}  // namespace sumbox
