#include "control/client/drain.hpp"

#include <fmt/core.h>

#include <atomic>
#include <thread>

#include "base/text.hpp"
#include "control/client/replies.hpp"

namespace sumbox {
namespace {

constexpr Duration kLookInterval = 200ms;

std::string why_it_stays(const std::string& state) {
  if (state == "joining") return "its ranks are still joining";
  if (state == "running") return "it has no other box to move to, or its failover is off";
  return "it is ending";
}

// An entry for each job of the reply to `jobs`, by a group that runs if it has one.
Json staying_jobs(const Json& reply) {
  std::map<std::pair<std::string, std::string>, std::string> states;
  for (const Json& group : reply.at("jobs")) {
    std::string& state = states[{group.at("tenant"), group.at("job")}];
    if (state != "running") state = group.at("state");
  }
  Json jobs = Json::array();
  for (const auto& [name, state] : states) {
    jobs.push_back({{"tenant", name.first}, {"job", name.second}, {"why", why_it_stays(state)}});
  }
  return jobs;
}

Json wait_until_empty(const AdminClient& box, Duration wait, Duration timeout) {
  const Time deadline = std::chrono::steady_clock::now() + wait;
  while (true) {
    Json jobs = read_reply(box.ask(admin_request("jobs", {}), timeout), staying_jobs);
    if (jobs.empty() || std::chrono::steady_clock::now() >= deadline) return jobs;
    std::this_thread::sleep_for(kLookInterval);
  }
}

std::string drained_reply(const Json& jobs) {
  std::string message =
      jobs.empty() ? "draining, and empty: the box may be stopped" : "draining, and not empty";
  for (const Json& job : jobs) {
    // A worker's line end must not begin a line of ours.
    message += "\n  " + printable(fmt::format(
                            "job {} of tenant {} stays: {}", job.at("job").get<std::string>(),
                            job.at("tenant").get<std::string>(), job.at("why").get<std::string>()));
  }
  return admin_reply("drain", {{"message", message}, {"empty", jobs.empty()}, {"jobs", jobs}});
}

}  // namespace

Drained drain(const AdminClients& boxes, Duration wait, Duration timeout) {
  std::atomic<bool> has_jobs = false;
  std::vector<Reply> replies = talk_to_each(boxes, [&](const AdminClient& box) {
    std::string begun = box.ask(admin_request("drain", {}), timeout);
    if (!Json::parse(begun, nullptr, /*allow_exceptions=*/false).contains("drain")) return begun;
    const Json jobs = wait_until_empty(box, wait, timeout);
    if (!jobs.empty()) has_jobs = true;
    return drained_reply(jobs);
  });
  return {std::move(replies), has_jobs};
}

}  // namespace sumbox
