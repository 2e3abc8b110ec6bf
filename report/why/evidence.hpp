#pragma once

#include <string>

#include "report/why/diagnosis.hpp"

namespace sumbox {

// What was measured around one job, as its growth() over the samples. Its delays are medians.
struct Evidence {
  Report box;
  JobReport group;           // the one that the job spent most time in
  RateReport rate;           // that group's, as when it was last limited
  double waited_before = 0;  // by the first sample, in a wait that has ended since
  bool is_moving = false;    // it completed chunks between the last two samples

  double seconds() const { return group.age_seconds; }
  bool is_own(const JobReport& other) const {
    return other.tenant == group.tenant && other.job == group.job;
  }
};

// Throws a SetupError unless the job was there for two samples.
Evidence gather_evidence(const Samples& samples, const Question& asked);

// The pieces of a finding's text.
std::string percent_text(double share);
std::string delay_text(double seconds);
std::string rank_name(const RankReport& rank);

}  // namespace sumbox
