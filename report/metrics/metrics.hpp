#pragma once

#include <map>
#include <string>
#include <utility>

#include "report/report.hpp"

namespace sumbox {

// Turns a box's reports into Prometheus's text. docs/metrics.md lists the metrics.
class Metrics {
 public:
  // Workers choose jobs' names, so only the oldest so many get series of their own.
  static constexpr size_t kMaxJobs = 256;
  static constexpr size_t kMaxJobsOfATenant = 64;

  explicit Metrics(double start_unix_seconds) : start_unix_seconds_(start_unix_seconds) {}

  std::string render(Report report);

  // Over a job's groups. A sum of their own counters would fall whenever one of them ends, which
  // Prometheus takes for a restart, so these add up what has grown from one scrape to the next.
  struct JobCounters {
    double received_bytes = 0;
    double received_packets = 0;
    double lost_contributions = 0;
    double resent_results = 0;
    double late_seconds = 0;
    double limited_seconds = 0;
  };
  using JobName = std::pair<std::string, std::string>;  // the tenant and the job, as labels

 private:
  double start_unix_seconds_;
  Report previous_;
  std::map<JobName, JobCounters> counters_;
};

}  // namespace sumbox
