#pragma once

#include "report/growth.hpp"
#include "report/why/evidence.hpp"

namespace sumbox {

struct RankRail : RailReport {
  const RankReport* rank;

  std::string name() const;
  Finding blamed(Cause cause, std::string summary, std::string evidence) const;
};

// What was measured of a job while its collectives were under way.
struct StreamEvidence : Evidence {
  StreamEvidence(const Evidence& evidence, double seconds);
  StreamEvidence(const StreamEvidence&) = delete;  // its rails point into it

  // A rail that has never been empty does not know its shortest round trip, but the others may.
  double queue_on(const RankRail& rail) const;
  // How much a second something carried, of which `own` was the job's and came in its stream.
  double per_second(double own, double all) const;
  // The same for a NIC's link, named with no port, in its fuller direction.
  double bytes_per_second_on(const RailName& link) const;

  double streaming_seconds;
  std::vector<RankRail> rails;  // of its ranks: those that carried any of it
  RailTotals own_rails;         // of all the job's groups
  RailTotals all_rails;
};

double fullness(double bytes_per_second, Rate rate);
std::string speed_text(double bytes_per_second);

}  // namespace sumbox
