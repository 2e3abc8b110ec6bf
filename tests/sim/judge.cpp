#include "tests/sim/judge.hpp"

#include <fmt/core.h>

#include <set>

namespace sumbox::sim {
namespace {

constexpr Duration kKilledReportedWithin = 2s;
constexpr Duration kSilenceNoticedWithin = 10s;
constexpr Duration kTimeoutKeptWithin = 3s;
constexpr Duration kLossNoticedWithin = 25s;  // a cut that heals, and then a silent box

using Hits = std::vector<Hit>;

bool befell_all(const Scenario& scenario, const Hits& hits,
                const std::function<bool(const Hit&)>& is_that) {
  std::set<uint32_t> boxes;
  for (const Hit& hit : hits) {
    if (is_that(hit)) boxes.insert(hit.strike.box);
  }
  return boxes.size() == scenario.boxes;
}

bool was_on(const Hit& hit, Duration from, Duration until) {
  return hit.at <= until &&
         (hit.strike.lasts == Strike::kForGood || hit.at + hit.strike.lasts >= from);
}

// For a job with no rank at fault.
std::optional<Excuse> excuse_for(const Scenario& scenario, const Job& job,
                                 const std::vector<RankOutcome>& ranks, const Hits& hits) {
  const auto touches_job = [&](const Strike& strike) {
    return strike.kind != Strike::Kind::cut || job.ranks >= 64 ||
           (strike.ranks & ((uint64_t{1} << job.ranks) - 1)) != 0;
  };
  const auto is_lasting = [&](const Hit& hit) {
    return hit.strike.kind != Strike::Kind::drain && hit.strike.lasts == Strike::kForGood &&
           touches_job(hit.strike);
  };
  if (befell_all(scenario, hits, is_lasting)) return Excuse::no_box_left;

  const auto was_refused = [](const RankOutcome& rank) {
    return !rank.started && rank.failure &&
           rank.failure->text.find("draining") != std::string::npos;
  };
  const auto is_drain = [](const Hit& hit) { return hit.strike.kind == Strike::Kind::drain; };
  if (std::ranges::any_of(ranks, was_refused) && befell_all(scenario, hits, [&](const Hit& hit) {
        return is_drain(hit) || is_lasting(hit);
      })) {
    return Excuse::draining;
  }
  // After a reset a rank must show itself at once, at some box that the others reach.
  for (const RankOutcome& rank : ranks) {
    if (!rank.was_reset) continue;
    const auto is_split = [](const Hit& hit) {
      return hit.strike.kind == Strike::Kind::cut && hit.strike.ranks != UINT64_MAX &&
             hit.strike.lasts > 1s;
    };
    const auto was_out = [&](const Hit& hit) { return was_on(hit, *rank.was_reset, *rank.ended); };
    if (std::ranges::any_of(hits, is_split) && befell_all(scenario, hits, was_out))
      return Excuse::reset_and_cut_off;
  }
  return std::nullopt;
}

// After which nothing more has happened to the job.
Duration last_event(const Job& job, const std::vector<RankOutcome>& ranks, const Hits& hits) {
  Duration last = hits.empty() ? 0s : std::ranges::max(hits, {}, &Hit::at).at;
  for (const RankOutcome& rank : ranks) {
    last = std::max({last, rank.started.value_or(0s), rank.struck.value_or(0s)});
    if (!rank.completed.empty()) last = std::max(last, rank.completed.back());
  }
  for (const auto& [rank, quirks] : job.quirks) {
    if (const auto& absence = quirks.pause ? quirks.pause : quirks.cable_out)
      last = std::max(last, absence->until);
  }
  return last;
}

// What is wrong with the error that a rank got, about the one that broke its job.
std::string judge_error(const Scenario& scenario, const RankOutcome& outcome, uint32_t culprit,
                        const Quirks& quirks, std::optional<Duration> hit) {
  const std::string& error = outcome.failure->text;
  if (error.find(fmt::format("rank {} ", culprit)) == std::string::npos)
    return "does not name the rank at fault: " + error;
  if (!hit) return "";
  const Duration took = *outcome.ended - *hit;
  if (quirks.killed_at && !quirks.pause)
    return took > kKilledReportedWithin ? "heard too late: " + error : "";
  if (took > std::max(scenario.rank_timeout + kTimeoutKeptWithin, kSilenceNoticedWithin))
    return "heard too late: " + error;
  if (quirks.killed_at) return "";
  if (took < scenario.rank_timeout - kTimeoutKeptWithin) return "gave a rank up early: " + error;
  const bool was_warned =
      outcome.first_warned && *outcome.first_warned < *hit + kSilenceNoticedWithin;
  return took > kSilenceNoticedWithin && !was_warned ? "was not warned: " + error : "";
}

}  // namespace

Judgement judge(const Scenario& scenario, const Job& job, const std::vector<RankOutcome>& ranks,
                uint32_t rank, std::span<const Hit> struck) {
  const RankOutcome& outcome = ranks[rank];
  if (!outcome.ended) return {"hangs"};
  if (outcome.wrong_results > 0) return {"got wrong bits"};

  // A rank that was to be killed or cut off, and had ended by then, has broken nothing.
  const auto culprit = std::ranges::find_if(job.quirks, [&](const auto& entry) {
    return entry.second.never_joins || entry.second.program || ranks[entry.first].struck;
  });
  const bool is_broken = culprit != job.quirks.end();
  if (is_broken && rank == culprit->first) return {};

  Hits hits;
  std::ranges::copy_if(struck, std::back_inserter(hits),
                       [&](const Hit& hit) { return hit.at <= *outcome.ended; });
  if (!outcome.failure) {
    if (outcome.completed.size() < job.program.size()) return {"ended without its results"};
    return {is_broken && culprit->second.program ? "did not notice that ranks disagree" : ""};
  }

  const std::string fault = is_broken ? judge_error(scenario, outcome, culprit->first,
                                                    culprit->second, ranks[culprit->first].struck)
                                      : "failed: " + outcome.failure->text;
  if (fault.empty()) return {};
  std::optional<Excuse> excuse = excuse_for(scenario, job, ranks, hits);
  if (!excuse && is_broken && !hits.empty()) excuse = Excuse::box_hid_the_culprit;
  if (!excuse) return {fault};
  const Duration allowed = scenario.reconnect_timeout + scenario.rank_timeout + kLossNoticedWithin;
  if (outcome.started && outcome.ended > last_event(job, ranks, hits) + allowed)
    return {"gave up late: " + outcome.failure->text};
  return {"", excuse};
}

}  // namespace sumbox::sim
