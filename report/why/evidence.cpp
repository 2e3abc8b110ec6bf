#include "report/why/evidence.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "base/setup_error.hpp"
#include "report/growth.hpp"

namespace sumbox {
namespace {

bool is_meant(const JobReport& group, const Question& question) {
  return group.job == question.job && group.tenant == question.tenant.value_or(group.tenant) &&
         group.state != "ending";
}

// One sample may catch a hiccup, so a delay is the median of those that follow traffic on its rail.
double median_delay(const std::vector<const JobReport*>& history, size_t rank, size_t rail,
                    double RailReport::*delay) {
  std::vector<double> values;
  uint64_t packets = 0;
  for (const JobReport* then : history) {
    if (then->state == "joining" || rail >= then->ranks[rank].rails.size()) continue;
    const RailReport& sample = then->ranks[rank].rails[rail];
    if (sample.received_packets > packets && then != history.front()) {
      values.push_back(sample.*delay);
    }
    packets = sample.received_packets;
  }
  std::ranges::sort(values);
  return values.empty() ? 0 : values[(values.size() - 1) / 2];
}

void steady_delays(JobReport& group, const std::vector<const JobReport*>& history) {
  for (size_t rank = 0; rank < group.ranks.size(); ++rank) {
    std::vector<RailReport>& rails = group.ranks[rank].rails;
    for (size_t rail = 0; rail < rails.size(); ++rail) {
      for (const auto delay : {&RailReport::round_trip_seconds, &RailReport::queue_seconds}) {
        rails[rail].*delay = median_delay(history, rank, rail, delay);
      }
    }
  }
}

// What bounds a group changes as others come and go, and matters only while it is reached.
RateReport rate_when_limited(const Evidence& evidence, std::span<const Report* const> reports) {
  const auto rate_in = [&](const Report& report) {
    const auto found = std::ranges::find(report.rates, evidence.group.group, &RateReport::group);
    return found == report.rates.end() ? RateReport{.allocated = Rate::unlimited()} : *found;
  };
  RateReport rate = rate_in(evidence.box);
  double most = 0;
  for (size_t i = 1; i < reports.size(); ++i) {
    const RateReport then = rate_in(*reports[i]);
    const double limited = then.limited_seconds - rate_in(*reports[i - 1]).limited_seconds;
    if (limited <= most) continue;
    most = limited;
    rate.allocated = then.allocated;
    rate.bound = then.bound;
    rate.bound_name = then.bound_name;
    rate.bound_is_shared = then.bound_is_shared;
  }
  return rate;
}

std::string which_job_to_give(const std::set<std::string>& names) {
  constexpr size_t kMostListed = 16;
  if (names.empty()) return "give the name of one that is running";
  const auto end = std::next(names.begin(), static_cast<int>(std::min(names.size(), kMostListed)));
  return fmt::format("give one of: {}{}", fmt::join(names.begin(), end, ", "),
                     end == names.end() ? "" : ", ...");
}

}  // namespace

Question find_job(const Report& report, Question question) {
  std::set<std::string> own_jobs;  // only the tenant's, since it may be the one that asks
  for (const JobReport& group : report.jobs) {
    if (group.tenant == question.tenant && group.state != "ending") own_jobs.insert(group.job);
  }
  // An owner who gave its job no name need not know the one that was made up.
  if (question.job.empty() && own_jobs.size() == 1) question.job = *own_jobs.begin();

  std::set<std::string> owners;
  for (const JobReport& group : report.jobs) {
    if (is_meant(group, question)) owners.insert(group.tenant);
  }
  if (owners.size() == 1) return {question.job, *owners.begin()};
  if (!owners.empty()) {
    throw SetupError(fmt::format("{} tenants have a job \"{}\"; choose one with --tenant",
                                 owners.size(), question.job));
  }
  const std::string who = question.tenant ? "tenant " + *question.tenant : "the box";
  std::string what = fmt::format("no job \"{}\"", question.job);
  if (question.job.empty()) what = own_jobs.empty() ? "no job" : "several jobs";
  throw SetupError(fmt::format("{} has {}; {}", who, what, which_job_to_give(own_jobs)));
}

Evidence gather_evidence(const Samples& samples, const Question& asked) {
  const Question question = find_job(*samples.front(), asked);
  const auto is_of_job = [&](const JobReport& group) { return is_meant(group, question); };
  std::vector<const Report*> reports;
  for (const auto& sample : samples) {
    if (std::ranges::none_of(sample->jobs, is_of_job)) break;
    reports.push_back(sample.get());
  }
  if (reports.size() < 2) {
    throw SetupError(fmt::format("job \"{}\" ended before it could be measured; ask while it runs",
                                 question.job));
  }

  Evidence evidence{.box = growth(*reports.front(), *reports.back())};
  const auto busiest = std::ranges::max_element(evidence.box.jobs, {}, [&](const JobReport& group) {
    return is_of_job(group) ? group.streaming_seconds + late_seconds_of(group) : -1;
  });
  evidence.group = *busiest;
  const JobReport& latest = reports.back()->jobs[busiest - evidence.box.jobs.begin()];
  std::vector<const JobReport*> history;
  for (const Report* report : reports) {
    const double since = reports.back()->status.uptime_seconds - report->status.uptime_seconds;
    const JobReport* then = find_earlier(*report, latest, since);
    if (then == nullptr) continue;
    history.push_back(then);
    const bool wait_has_ended = latest.late_ranks.empty() || latest.late_seconds < since;
    if (report == reports.front() && then->state != "joining" && !then->late_ranks.empty() &&
        wait_has_ended) {
      evidence.waited_before = then->late_seconds;
    }
  }
  evidence.is_moving = history.size() > 1 && latest.chunks > history[history.size() - 2]->chunks;
  steady_delays(evidence.group, history);
  evidence.rate = rate_when_limited(evidence, std::span(reports).last(history.size()));
  return evidence;
}

std::string percent_text(double share) {
  const double percent = 100 * std::min(share, 1.0);
  return fmt::format("{:.{}f}%", percent, percent > 0 && percent < 9.95 ? 1 : 0);
}

std::string delay_text(double seconds) {
  if (seconds >= 0.9995) return fmt::format("{:.1f} s", seconds);
  if (seconds >= 0.0009995) return fmt::format("{:.3g} ms", seconds * 1e3);
  return fmt::format("{:.0f} us", seconds * 1e6);
}

std::string rank_name(const RankReport& rank) {
  return fmt::format("rank {} ({})", rank.rank, rank.host);
}

}  // namespace sumbox
