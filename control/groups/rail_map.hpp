#pragma once

#include <span>
#include <vector>

#include "control/config/config.hpp"
#include "control/groups/actions.hpp"
#include "report/report.hpp"

namespace sumbox {

struct RailRecord {
  message::RailState state;
  uint8_t wanted_port = 0;
  Rate configured = Rate::unlimited();  // of its link, where `servers` gives it
  double share = 0;                     // of its rank's traffic, that it should carry

  // The best that is known of its link, which may still be too high.
  Rate rate() const;
};

struct RailLoad {
  double load = 0;       // in the unit of the ports' capacities
  uint32_t reaches = 0;  // a bit for each port that it may be moved to
  uint8_t port = 0;
};

// One group's rails, as its ranks report them, and where the box wants each.
class RailMap {
 public:
  explicit RailMap(uint32_t ranks) : ranks_(ranks) {}

  // False if it makes no sense. Rails can be added only while `may_add`.
  bool update(uint32_t rank, const message::RailState& rail, bool may_add, const Config& config);
  void reconfigure(const Config& config);  // its servers have changed
  std::span<const RailRecord> of(uint32_t rank) const { return ranks_[rank]; }
  std::vector<uint8_t> paths_by_rank() const;

  // Works out every rail's share.
  void share_out(std::span<const double> port_rates);

  // For balance_ports(): one for each rail that is up, and then back, with the moves to ask for.
  // Whatever its rank claims, no rail weighs more than `most`.
  std::vector<RailLoad> loads(double most) const;
  std::vector<std::pair<uint32_t, message::Move>> adopt(std::span<const RailLoad> loads);

  std::vector<RailReport> report(uint32_t rank, std::span<const RailReport> paths,
                                 std::span<const PortSettings> ports) const;

 private:
  std::vector<std::vector<RailRecord>> ranks_;
};

// A link or port of unknown speed counts as a common one, not as an endless one.
inline double known_or_common(Rate rate) {
  return rate.is_unlimited() ? 1e10 : static_cast<double>(rate.bits_per_second);
}

}  // namespace sumbox
