#include "report/why/sampler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/setup_error.hpp"

namespace sumbox {

void Sampler::add(Watch watch) {
  if (watch.length < kShortest || watch.length > kLongest) {
    return watch.refuse(fmt::format("give from {} to {} seconds to measure", seconds(kShortest),
                                    seconds(kLongest)));
  }
  size_t own = 0;
  size_t of_tenants = 0;
  for (const Running& other : running_) {
    own += other.watch.tenant == watch.tenant ? 1 : 0;
    of_tenants += other.watch.tenant ? 1 : 0;
  }
  if (watch.tenant ? own >= kMaxOfATenant || of_tenants >= kMaxOfAllTenants
                   : own >= kMaxOfOperators) {
    return watch.refuse("the box is measuring for too many others; ask again in a few seconds");
  }
  running_.push_back({std::move(watch)});
}

void Sampler::tick(Time now) {
  if (now < deadline()) return;
  next_report_ = now + kShortest;
  const auto report = std::make_shared<const Report>(report_());
  running_.remove_if([&](Running& each) { return each.due <= now && each.take(report, now); });
}

bool Sampler::Running::take(const std::shared_ptr<const Report>& report, Time now) {
  try {
    if (taken.empty()) watch.check_first(*report);
    taken.push_back(report);
    due = now + watch.length / static_cast<int64_t>(watch.samples - 1);
    if (taken.size() < watch.samples) return false;
    watch.done(taken);
  } catch (const SetupError& error) {
    watch.refuse(error.what());
  }
  return true;
}

void Sampler::refuse_all(const std::string& reason) {
  for (const Running& each : std::exchange(running_, {})) each.watch.refuse(reason);
}

Time Sampler::deadline() const {
  Time due = kNever;
  for (const Running& each : running_) due = std::min(due, each.due);
  return std::max(due, next_report_);
}

}  // namespace sumbox
