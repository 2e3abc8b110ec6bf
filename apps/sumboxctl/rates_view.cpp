#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "apps/sumboxctl/views.hpp"

namespace sumbox {
namespace {

std::string with_source(const std::string& value, const Json& source) {
  return source == "default" ? value : fmt::format("{} ({})", value, source.get<std::string>());
}

std::string bound_text(const Json& group) {
  const std::string name = group.at("bound_name");
  const std::map<std::string, std::string> texts = {
      {"max", "its tenant's max"},          {"port_in", "into port " + name},
      {"port_out", "out of port " + name},  {"server_out", "out of server " + name},
      {"server_in", "into server " + name}, {"engine", "the engine"}};
  const auto text = texts.find(group.at("bound"));
  if (text == texts.end()) return "";
  return text->second + (group.at("bound_is_shared").get<bool>() ? ", shared" : "");
}

void add_job_rows(const std::string& tenant, const Json& job, std::vector<Row>& rows) {
  if (job.at("groups").size() > 1) {
    rows.push_back({tenant, job.at("job"), "all", rate_text(job, "allocated"),
                    rate_text(job, "achieved"), ""});
  }
  for (const Json& group : job.at("groups")) {
    std::string name = count_text(group.at("group"));
    if (group.contains("box")) name += " on " + group.at("box").get<std::string>();
    rows.push_back({tenant, job.at("job"), name, rate_text(group, "allocated"),
                    rate_text(group, "achieved"), bound_text(group)});
  }
}

}  // namespace

std::string rates_view(const Json& rates) {
  std::vector<Row> tenants = {{"TENANT", "WEIGHT", "MIN", "MAX", "ALLOCATED", "ACHIEVED"}};
  std::vector<Row> groups = {{"TENANT", "JOB", "GROUP", "ALLOCATED", "ACHIEVED", "BOUND"}};
  for (const Json& tenant : rates.at("tenants")) {
    tenants.push_back({tenant.at("tenant"),
                       with_source(weight_text(tenant.at("weight")), tenant.at("weight_source")),
                       with_source(rate_text(tenant, "min"), tenant.at("min_source")),
                       with_source(rate_text(tenant, "max"), tenant.at("max_source")),
                       rate_text(tenant, "allocated"), rate_text(tenant, "achieved")});
    for (const Json& job : tenant.at("jobs")) add_job_rows(tenant.at("tenant"), job, groups);
  }
  return format_table(std::move(tenants), rates.at("warnings")) + '\n' +
         (groups.size() > 1 ? format_table(std::move(groups)) : kNoJobs);
}

}  // namespace sumbox
