// The box's reply to `top`, as tables.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "apps/sumboxctl/views.hpp"
#include "base/text.hpp"
#include "report/why/evidence.hpp"

namespace sumbox {
namespace {

using Table = std::vector<Row>;

std::string share_cell(const Json& share) { return share.is_null() ? "" : percent_text(share); }
std::string delay_cell(const Json& seconds) { return seconds == 0 ? "" : delay_text(seconds); }

std::string rate_cell(const Json& row, const char* up) {
  if (!row.at(up).get<bool>()) return "down";
  return row.at("rate_bits_per_second").is_null() ? "" : rate_text(row, "rate");
}

Table tenant_table(const Json& top) {
  Table rows = {{"TENANT", "JOBS", "WEIGHT", "MIN", "MAX", "ALLOCATED", "ACHIEVED"}};
  for (const Json& tenant : top.at("tenants")) {
    rows.push_back({tenant.at("name"), count_text(tenant.at("jobs")),
                    weight_text(tenant.at("weight")), rate_text(tenant, "min"),
                    rate_text(tenant, "max"), rate_text(tenant, "allocated"),
                    rate_text(tenant, "achieved")});
  }
  return rows;
}

Table job_table(const Json& top) {
  Table rows = {{"JOB", "TENANT", "RANKS", "IN", "OUT", "STREAMING", "WAITING", "LOSS"}};
  for (const Json& job : top.at("jobs")) {
    rows.push_back({job.at("job"), job.at("tenant"), count_text(job.at("ranks")),
                    rate_text(job, "received"), rate_text(job, "sent"),
                    share_cell(job.at("streaming")), share_cell(job.at("waiting")),
                    share_cell(job.at("loss"))});
  }
  return rows;
}

Table port_table(const Json& top) {
  Table rows = {{"PORT", "RATE", "IN", "OUT", "LOAD", "DROPS"}};
  for (const Json& port : top.at("ports")) {
    rows.push_back({port.at("name"), rate_cell(port, "link_up"), rate_text(port, "received"),
                    rate_text(port, "sent"), share_cell(port.at("load")),
                    count_text(port.at("drops"))});
  }
  return with_boxes(std::move(rows), top.at("ports"));
}

Table rail_table(const Json& top) {
  Table rows = {{"HOST", "NIC", "PORT", "RATE", "IN", "OUT", "LOAD", "LOSS", "QUEUE"}};
  for (const Json& rail : top.at("rails")) {
    rows.push_back({rail.at("host"), rail.at("nic"), rail.at("port"), rate_cell(rail, "up"),
                    rate_text(rail, "received"), rate_text(rail, "sent"),
                    share_cell(rail.at("load")), share_cell(rail.at("loss")),
                    delay_cell(rail.at("queue_seconds"))});
  }
  return rows;
}

Table core_table(const Json& top) {
  Table rows = {{"CPU", "LANES", "LOAD"}};
  for (const Json& core : top.at("cores")) {
    rows.push_back({cpu_text(core), lanes_text(core), share_cell(core.at("load"))});
  }
  return with_boxes(std::move(rows), top.at("cores"));
}

// Each table that has a row, after an empty line. The longest are cut alike, down to their first.
std::string stacked(std::vector<Table> tables, size_t lines) {
  std::erase_if(tables, [](const Table& table) { return table.size() == 1; });
  size_t most = 0;
  for (const Table& table : tables) most = std::max(most, table.size());
  const auto height = [&] {
    size_t sum = 0;
    for (const Table& table : tables) sum += 1 + std::min(table.size(), most);
    return sum;
  };
  while (most > 3 && height() > lines) --most;

  std::string text;
  for (Table& table : tables) {
    const size_t hidden = table.size() > most ? table.size() - most + 1 : 0;
    table.resize(table.size() - hidden);
    text += '\n' + format_table(std::move(table));
    if (hidden > 0) text += fmt::format("and {} more\n", hidden);
  }
  return text;
}

}  // namespace

std::string load_tables(const Json& top, size_t lines) {
  return stacked(
      {tenant_table(top), job_table(top), port_table(top), core_table(top), rail_table(top)},
      lines);
}

std::string top_view(const Json& top, size_t lines) {
  return fmt::format("sumbox at {}, up {}, with {} reserved\n",
                     printable(top.at("listen").get<std::string>()),
                     time_text(top.at("uptime_seconds")), memory_text(top)) +
         load_tables(top, lines - 1);
}

std::string link_load_view(const Json& top) {
  return stacked({port_table(top), core_table(top), rail_table(top)}, SIZE_MAX);
}

}  // namespace sumbox
