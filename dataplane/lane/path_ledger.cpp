#include "dataplane/lane/path_ledger.hpp"

#include <algorithm>

namespace sumbox {

void PathLedger::Account::measured(Duration round_trip) {
  const uint64_t sample = std::max<int64_t>(round_trip.count(), 1);
  const bool is_first = round_trip_ns.get() == 0;
  round_trip_ns.set(is_first ? sample : (15 * round_trip_ns.get() + sample) / 16);
  if (is_first || sample < shortest_round_trip_ns.get()) shortest_round_trip_ns.set(sample);
}

PathLedger::PathLedger(const std::vector<uint8_t>& paths_by_rank) : first_{0} {
  for (const uint8_t paths : paths_by_rank) first_.push_back(first_.back() + paths);
  accounts_ = std::vector<Account>(first_.back());
}

void PathLedger::add_usage(uint16_t rank, std::vector<RailReport>& paths) const {
  paths.resize(paths_of(rank));
  for (size_t path = 0; path < paths.size(); ++path) {
    const Account& account = accounts_[index_of(rank, path)];
    RailReport& usage = paths[path];
    usage.received_packets += account.received_packets.get();
    usage.received_bytes += account.received_bytes.get();
    usage.sent_bytes += account.sent_bytes.get();
    usage.lost_contributions += account.lost_contributions.get();
    usage.resent_results += account.resent_results.get();
    const Duration round_trip(account.round_trip_ns.get());
    const Duration queue = round_trip - Duration(account.shortest_round_trip_ns.get());
    usage.round_trip_seconds = std::max(usage.round_trip_seconds, seconds(round_trip));
    usage.queue_seconds = std::max(usage.queue_seconds, seconds(queue));
  }
}

}  // namespace sumbox
