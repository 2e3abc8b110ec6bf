#pragma once

#include <compare>
#include <type_traits>

#include "report/report.hpp"

namespace sumbox {

// The later of two reports of one box, with each count and time replaced by how much it has grown
// since the earlier. So `uptime_seconds` is the time between them, and a group's `age_seconds` is
// the part of that for which it was there. Groups that have gone are left out.
Report growth(const Report& before, Report after);

template <class Item>
void add_counters(Item& total, const Item& part) {
  for_each_field<Item>([&]<class Value>(const FieldInfo& field, Value Item::*member) {
    if constexpr (std::is_arithmetic_v<Value>) {
      if (field.is_counter) total.*member += part.*member;
    }
  });
}

// The same group in an earlier report, if it was there.
const JobReport* find_earlier(const Report& before, const JobReport& group, double seconds_between);

inline double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

// For how long a grown group has waited for ranks to join or to begin, with a wait that goes on.
double late_seconds_of(const JobReport& group);

// The share of a rail's packets that were lost, in the direction that lost more.
double loss_of(const RailReport& rail);

struct RailName {
  std::string host;
  std::string nic;
  std::string address;
  std::string port;

  auto operator<=>(const RailName&) const = default;
};

// Ranks on one server share its rails. Counts are summed, and delays are the longest.
using RailTotals = std::map<RailName, RailReport>;
void add_rails(const JobReport& group, RailTotals& totals);

// A port counts UDP payloads, and its rate is taken up by whole frames.
uint64_t received_on_link(const PortReport& port);
uint64_t sent_on_link(const PortReport& port);

}  // namespace sumbox
