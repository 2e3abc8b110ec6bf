#pragma once

#include <vector>

#include "base/counter.hpp"
#include "dataplane/plan.hpp"
#include "protocol/gap_tracker.hpp"

namespace sumbox {

// What one lane counts for each path of each rank: to number packets, and to show the operator.
class PathLedger {
 public:
  struct Account {
    uint16_t next_result = 0;
    // Any thread may read these.
    Counter received_packets;
    Counter received_bytes;
    Counter sent_bytes;
    Counter lost_contributions;
    Counter resent_results;
    Counter round_trip_ns;
    Counter shortest_round_trip_ns;
    GapTracker gaps;

    void measured(Duration round_trip);
  };

  explicit PathLedger(const std::vector<uint8_t>& paths_by_rank);

  size_t size() const { return accounts_.size(); }
  size_t paths_of(uint16_t rank) const { return first_[rank + 1] - first_[rank]; }
  size_t index_of(uint16_t rank, uint8_t path) const { return first_[rank] + path; }
  Account& of(uint16_t rank, uint8_t path) { return accounts_[index_of(rank, path)]; }

  // Adds this lane's part. Any thread may call it.
  void add_usage(uint16_t rank, std::vector<RailReport>& paths) const;

 private:
  std::vector<uint32_t> first_;  // by rank, and one more
  std::vector<Account> accounts_;
};

}  // namespace sumbox
