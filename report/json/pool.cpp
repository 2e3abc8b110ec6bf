#include "report/json/pool.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/setup_error.hpp"
#include "report/json/json.hpp"
#include "report/top.hpp"

namespace sumbox {
namespace {

using Keys = std::vector<std::string>;

// The entries of the list at `where` in every box's reply, each with the name of its box.
Json gather(const Json& boxes, const char* where = "") {
  Json all = Json::array();
  for (const Json& box : boxes) {
    if (box.at("reply").is_null()) continue;
    for (const Json& entry : box.at("reply").at(Json::json_pointer(where))) {
      all.push_back({{"box", box.at("box")}});
      all.back().update(entry);
    }
  }
  return all;
}

// Lists of the entries that have the same `keys`, in the order in which they first come.
Json sets_by(const Json& entries, const Keys& keys) {
  Json sets = Json::array();
  std::map<std::vector<std::string>, size_t> places;
  for (const Json& entry : entries) {
    std::vector<std::string> name(keys.size());
    std::ranges::transform(keys, name.begin(), [&](auto& key) { return entry.at(key).dump(); });
    sets[places.try_emplace(name, places.size()).first->second].push_back(entry);
  }
  return sets;
}

Json summed(const Json& values) {
  uint64_t whole = 0;
  double real = 0;
  for (const Json& value : values) {
    if (value.is_null()) return nullptr;
    if (value.is_number_float()) {
      real += value.get<double>();
    } else {
      whole += std::min(value.get<uint64_t>(), UINT64_MAX - whole);
    }
  }
  return !values.empty() && values[0].is_number_float() ? Json(real) : Json(whole);
}

Json distinct(const Json& values) {
  Json found = Json::array();
  for (const Json& value : values) {
    if (std::find(found.begin(), found.end(), value) == found.end()) found.push_back(value);
  }
  return found;
}

// In a rolling upgrade, a box may be too old to have the field.
Json values_of(const Json& entries, const std::string& key) {
  Json values = Json::array();
  for (const Json& entry : entries) values.push_back(entry.value(key, Json()));
  return values;
}

Json pooled(Pooled rule, const Json& values) {
  if (rule == Pooled::sum) return summed(values);
  if (rule == Pooled::largest) return *std::max_element(values.begin(), values.end());
  const Json agreed = distinct(values).size() == 1 ? values[0] : Json();
  return agreed.is_null() && rule == Pooled::agreed_text ? "mixed" : agreed;
}

template <class Item>
Keys keys_with(Pooled rule) {
  Keys keys;
  for_each_field<Item>([&]<class Value>(const FieldInfo& field, Value Item::* /*member*/) {
    if (field.pool == rule) keys.push_back(json_key<Value>(field));
  });
  return keys;
}

// Makes one of several boxes' entries, each an Item. It begins with the keys in `leading`.
template <class Item>
Json combine(const Json& entries, const Keys& leading = {}) {
  Json one = Json::object();
  for (const std::string& key : leading) one[key] = nullptr;
  for (const Pooled rule :
       {Pooled::key, Pooled::agreed, Pooled::sum, Pooled::largest, Pooled::agreed_text}) {
    for (const std::string& key : keys_with<Item>(rule))
      one[key] = pooled(rule, values_of(entries, key));
  }
  return one;
}

using Finish = std::function<void(Json& one, const Json& set)>;

// One entry for each set with the same key fields, with the names of its `boxes`. `finish` adds
// what the field table does not give.
template <class Item>
Json combine_each(const Json& entries, const Finish& finish = {}, const Keys& leading = {}) {
  Json list = Json::array();
  for (const Json& set : sets_by(entries, keys_with<Item>(Pooled::key))) {
    Json& one = list.emplace_back(combine<Item>(set, leading));
    one["boxes"] = distinct(values_of(set, "box"));
    if (finish) finish(one, set);
  }
  return list;
}

// The entries of the list `field` of each of `parents`, with their parent's box.
Json children_of(const Json& parents, const char* field) {
  Json boxes = Json::array();
  for (const Json& parent : parents) {
    boxes.push_back({{"box", parent.at("box")}, {"reply", parent.at(field)}});
  }
  return gather(boxes);
}

Json good_replies(const Json& boxes) {
  Json replies = Json::array();
  for (const Json& box : boxes) {
    if (!box.at("reply").is_null()) replies.push_back(box.at("reply"));
  }
  return replies;
}

}  // namespace

bool is_draining(const Json& status) { return status.value("draining", false); }

Json merge_status(const Json& boxes) {
  const Json replies = good_replies(boxes);
  Json pool = combine<StatusReport>(replies, {"engine_bytes_per_second"});
  pool["answering"] = replies.size();
  pool["draining"] = std::count_if(replies.begin(), replies.end(), is_draining);
  return pool;
}

Json merge_jobs(const Json& boxes) {
  const auto count_groups = [](Json& job, const Json& groups) {
    job["groups"] = sets_by(groups, {"key"}).size();
  };
  return combine_each<JobReport>(gather(boxes), count_groups,
                                 {"tenant", "job", "state", "size", "age_seconds"});
}

Json merge_ports(const Json& boxes) { return gather(boxes); }

Json merge_rates(const Json& boxes) {
  std::vector<std::string> warnings;
  for (const Json& box : boxes) {
    if (box.at("reply").is_null()) continue;
    for (const std::string warning : box.at("reply").at("warnings")) {
      warnings.push_back(box.at("box").get<std::string>() + ": " + warning);
    }
  }
  const size_t answering = good_replies(boxes).size();
  const auto add_groups = [](Json& job, const Json& parts) {
    job["groups"] = children_of(parts, "groups");
  };
  const auto add_jobs = [&](Json& tenant, const Json& parts) {
    tenant["jobs"] = combine_each<JobRateReport>(children_of(parts, "jobs"), add_groups);
    if (parts.size() == answering) return;
    warnings.push_back(fmt::format("tenant {} is known to only {} of the {} boxes that answer",
                                   tenant.at("tenant").get<std::string>(), parts.size(),
                                   answering));
  };
  Json pool;
  pool["tenants"] = combine_each<TenantReport>(gather(boxes, "/tenants"), add_jobs);
  pool["warnings"] = warnings;
  return pool;
}

Json merge_top(const Json& boxes) {
  static constexpr const char* kReceived = "received_bits_per_second";
  Json pool = combine<TopReport>(good_replies(boxes));
  Json jobs = combine_each<TopJob>(gather(boxes, "/jobs"));
  std::sort(jobs.begin(), jobs.end(), [](const Json& a, const Json& b) {  // the busiest first
    return a.at(kReceived) != b.at(kReceived) ? a.at(kReceived) > b.at(kReceived) : a < b;
  });
  pool["tenants"] =
      combine_each<TopTenant>(gather(boxes, "/tenants"), [&](Json& tenant, const Json&) {
        tenant["jobs"] = std::count_if(jobs.begin(), jobs.end(), [&](const Json& job) {
          return job.at("tenant") == tenant.at("name");
        });
      });
  pool["jobs"] = std::move(jobs);
  pool["ports"] = gather(boxes, "/ports");
  pool["cores"] = gather(boxes, "/cores");
  pool["rails"] = combine_each<TopRail>(gather(boxes, "/rails"),
                                        [](Json& rail, const Json&) { rail["port"] = "all"; });
  return pool;
}

std::optional<std::string> owner_of_job(const Json& boxes, const std::string& job) {
  std::set<std::string> owners;
  for (const Json& group : gather(boxes)) {
    if (group.at("job") == job && group.at("state") != "ending") {
      owners.insert(group.at("tenant").get<std::string>());
    }
  }
  if (owners.size() > 1) {
    throw SetupError(fmt::format("tenants {} each have a job '{}'; choose one with --tenant",
                                 fmt::join(owners, ", "), job));
  }
  return owners.empty() ? std::nullopt : std::optional(*owners.begin());
}

}  // namespace sumbox
