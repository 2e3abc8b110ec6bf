// What a membership says of itself.
#include "worker/core/membership.hpp"

namespace sumbox {

Membership::Usage Membership::usage() const {
  Usage usage{.regroups = resumptions_ > 0 ? resumptions_ - 1 : 0};
  for (const Contact& contact : contacts_) {
    usage.counts += contact.counts();
    if (contact.session() != nullptr && contact.session()->is_streaming())
      usage.sessions.push_back(contact.session());
  }
  return usage;
}

std::string Membership::describe_wait() const {
  if (outage_.is_on()) return "waiting for a box: " + describe_faults();
  for (const Session* session : usage().sessions) {
    const std::vector<uint32_t> late = session->late_ranks();
    if (!late.empty())
      return "waiting for " + name_ranks(late, [this](uint32_t rank) { return hosts_[rank]; });
  }
  return journal_->completed() < journal_->posted()
             ? "under way, with no rank known to be late"
             : "waiting for other ranks to get their results";
}

std::string Membership::describe_faults() const {
  std::string text;
  for (const Contact& contact : contacts_) {
    if (!text.empty()) text += "; ";
    if (!contact.fault()) {
      text += "the group is forming again on the box at " + contact.name();
      continue;
    }
    const std::string& fault = contact.fault()->text;
    if (contacts_.size() > 1 && fault.find(contact.name()) == std::string::npos)
      text += "at " + contact.name() + ", ";
    text += fault;
  }
  return text;
}

std::string Membership::own_name() const { return name_rank(terms_.join.rank, terms_.join.host); }

}  // namespace sumbox
