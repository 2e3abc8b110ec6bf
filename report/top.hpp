// What `sumboxctl top` shows: the load of every tenant, job, port, rail and core over some time.
// Loads and shares are from 0 to 1, and a load is that of the fuller direction.
#pragma once

#include "report/report.hpp"

namespace sumbox {

struct TopTenant {
  SUMBOX_FIELD(std::string, name, Pooled::key);
  SUMBOX_FIELD(uint64_t, jobs) = 0;
  SUMBOX_FIELD(double, weight, Pooled::agreed) = 1;
  SUMBOX_FIELD(Rate, min, Pooled::sum);
  SUMBOX_FIELD(Rate, max, Pooled::sum);
  SUMBOX_FIELD(Rate, allocated, Pooled::sum);
  SUMBOX_FIELD(Rate, achieved, Pooled::sum);
};

struct TopJob {
  SUMBOX_FIELD(std::string, tenant, Pooled::key);
  SUMBOX_FIELD(std::string, job, Pooled::key);
  SUMBOX_FIELD(uint32_t, groups, Pooled::largest) = 0;
  SUMBOX_FIELD(uint32_t, ranks, Pooled::largest) = 0;
  SUMBOX_FIELD(Rate, received, Pooled::sum);
  SUMBOX_FIELD(Rate, sent, Pooled::sum);
  SUMBOX_FIELD(double, streaming, Pooled::largest) = 0;  // these two are shares of the time
  SUMBOX_FIELD(double, waiting, Pooled::largest) = 0;
  SUMBOX_FIELD(double, loss, Pooled::largest) = 0;  // on its worst rail
};

struct TopPort {
  SUMBOX_FIELD(std::string, name);
  SUMBOX_FIELD(bool, link_up) = false;
  SUMBOX_FIELD(uint64_t, ranks) = 0;
  SUMBOX_FIELD(Rate, received);
  SUMBOX_FIELD(Rate, sent);
  SUMBOX_FIELD(Rate, rate);
  SUMBOX_FIELD(std::optional<double>, load);
  SUMBOX_FIELD(uint64_t, drops) = 0;
};

// A server's link is full by what it carries to all of a pool's boxes together.
struct TopRail {
  SUMBOX_FIELD(std::string, host, Pooled::key);
  SUMBOX_FIELD(std::string, nic, Pooled::key);
  SUMBOX_FIELD(std::string, address, Pooled::key);
  SUMBOX_FIELD(std::string, port);
  SUMBOX_FIELD(bool, up, Pooled::largest) = true;
  SUMBOX_FIELD(Rate, received, Pooled::sum);
  SUMBOX_FIELD(Rate, sent, Pooled::sum);
  SUMBOX_FIELD(Rate, rate, Pooled::largest);
  SUMBOX_FIELD(std::optional<double>, load, Pooled::sum);
  SUMBOX_FIELD(double, loss, Pooled::largest) = 0;
  SUMBOX_FIELD(double, round_trip_seconds, Pooled::largest) = 0;
  SUMBOX_FIELD(double, queue_seconds, Pooled::largest) = 0;
};

struct TopCore {
  SUMBOX_FIELD(std::optional<uint32_t>, cpu);
  SUMBOX_FIELD(std::vector<uint32_t>, lanes);
  SUMBOX_FIELD(double, load) = 0;
};

struct TopReport {
  SUMBOX_FIELD(double, seconds) = 0;
  SUMBOX_FIELD(double, uptime_seconds) = 0;
  SUMBOX_FIELD(std::string, listen);
  SUMBOX_FIELD(uint64_t, memory_bytes, Pooled::sum) = 0;
  SUMBOX_FIELD(uint64_t, memory_reserved_bytes, Pooled::sum) = 0;
  SUMBOX_FIELD(std::vector<TopTenant>, tenants);
  SUMBOX_FIELD(std::vector<TopJob>, jobs);  // the busiest first
  SUMBOX_FIELD(std::vector<TopPort>, ports);
  SUMBOX_FIELD(std::vector<TopRail>, rails);
  SUMBOX_FIELD(std::vector<TopCore>, cores);
};

TopReport top_between(const Report& before, const Report& after);

}  // namespace sumbox
