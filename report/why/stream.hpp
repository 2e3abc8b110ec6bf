#pragma once

#include <optional>

#include "report/growth.hpp"
#include "report/why/evidence.hpp"

namespace sumbox {

// A job while its collectives were under way. Each rule looks for one sign of a bottleneck.
class StreamAnalysis {
 public:
  StreamAnalysis(const Evidence& evidence, double seconds);

  Finding bottleneck() const;

 private:
  struct RankRail : RailReport {
    const RankReport* rank;

    std::string name() const;
    std::string loss_text() const;
    Finding blamed(Cause cause, std::string summary, std::string evidence) const;
  };

  Finding its_allocation() const;
  std::optional<Finding> at_its_allocation() const;
  std::optional<Finding> paced_chunk_by_chunk() const;
  std::optional<Finding> full_link() const;
  std::optional<Finding> full_port() const;
  std::optional<Finding> full_core() const;
  std::optional<Finding> loss_above(double share) const;
  std::optional<Finding> standing_queue() const;
  std::optional<Finding> full_flight() const;
  Finding slow_ranks() const;
  Finding by_surest_sign() const;

  // A rail that has never been empty does not know its shortest round trip, but its fellows may.
  double queue_on(const RankRail& rail) const;
  // How much a second something carried, of which `own` was the job's and came in its stream.
  double per_second(double own, double all) const;
  // The same for a NIC's link, named with no port, in its fuller direction.
  double bytes_per_second_on(const RailName& link) const;

  const Evidence& evidence_;
  const JobReport& group_;
  double seconds_;
  std::vector<RankRail> rails_;  // of its ranks: those that carried any of it
  RailTotals own_;               // of all the job's groups
  RailTotals all_;
};

}  // namespace sumbox
