#include "apps/sumboxctl/command.hpp"

namespace sumbox {
namespace {

// One box is enough: a job need not be on all, and its ranks leave the others when one fails it.
void kill_job(const Invocation& in) { conclude(present(in, ask_each(with_owner_of_job(in)), {})); }

}  // namespace

std::vector<Command> all_commands() {
  const Parameter tenant{"tenant", "TENANT", "Its name in the topology"};
  const Display change{.needs_every_box = true};
  return {
      box_command("status", "The engine, the memory and dropped packets", {},
                  {status_view, pool_status_view, merge_status}),
      box_command("jobs", "Each group of ranks, and who is late", {},
                  {jobs_view, pool_jobs_view, merge_jobs}),
      ports_command(),
      box_command("rates", "Each tenant's policy, and the rates that it may have and has", {},
                  {rates_view, pool_rates_view, merge_rates}),
      box_command("rate set", "Overrides parts of a tenant's policy",
                  {tenant,
                   {"--weight", "NUMBER", "Its share beside the others', from 0.001 to 1000000"},
                   {"--min", "RATE", "What it is guaranteed, as in 1gbit; or 0"},
                   {"--max", "RATE", "What it may never pass; or unlimited"}},
                  change),
      box_command("rate reset", "Gives a tenant the topology's policy again", {tenant}, change),
      {"job kill",
       "Fails every group of a job",
       {{"job", "JOB", "Its name, as `jobs` shows it"},
        {"--tenant", "TENANT", "Whose job, where several have one of that name"}},
       kill_job},
      box_command("reload", "Reads the topology's tenants and servers again", {}, change),
      drain_command(),
      top_command(),
      why_command(),
      plan_command(),
      relay_command(),
  };
}

}  // namespace sumbox
