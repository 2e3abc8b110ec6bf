#include "report/why/sampler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/setup_error.hpp"

namespace sumbox {

void Sampler::add(Request request) {
  if (request.length < kShortest || request.length > kLongest) {
    return request.refuse(fmt::format("give from {} to {} seconds to measure", seconds(kShortest),
                                      seconds(kLongest)));
  }
  size_t own = 0;
  size_t of_tenants = 0;
  for (const Running& other : running_) {
    own += other.request.tenant == request.tenant ? 1 : 0;
    of_tenants += other.request.tenant ? 1 : 0;
  }
  if (request.tenant ? own >= kMaxOfATenant || of_tenants >= kMaxOfAllTenants
                     : own >= kMaxOfOperators) {
    return request.refuse("the box is measuring for too many others; ask again in a few seconds");
  }
  running_.push_back({std::move(request)});
}

void Sampler::tick(Time now) {
  if (now < deadline()) return;
  next_report_ = now + kShortest;
  const auto report = std::make_shared<const Report>(report_());
  running_.remove_if([&](Running& each) { return each.due <= now && each.take(report, now); });
}

bool Sampler::Running::take(const std::shared_ptr<const Report>& report, Time now) {
  try {
    if (taken.empty()) request.check_first(*report);
    taken.push_back(report);
    due = now + request.length / static_cast<int64_t>(request.samples - 1);
    if (taken.size() < request.samples) return false;
    request.done(taken);
  } catch (const SetupError& error) {
    request.refuse(error.what());
  }
  return true;
}

void Sampler::refuse_all(const std::string& reason) {
  for (const Running& each : std::exchange(running_, {})) each.request.refuse(reason);
}

Time Sampler::deadline() const {
  Time due = kNever;
  for (const Running& each : running_) due = std::min(due, each.due);
  return std::max(due, next_report_);
}

}  // namespace sumbox
