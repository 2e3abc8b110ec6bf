#include "apps/sumboxctl/command.hpp"

namespace sumbox {

std::vector<Command> all_commands() {
  const Parameter tenant{"tenant", "TENANT", "Its name in the topology"};
  return {
      box_command("status", "The engine, the memory and dropped packets", {}, status_view),
      box_command("jobs", "Each group of ranks, and who is late", {}, jobs_view),
      ports_command(),
      box_command("rates", "Each tenant's policy, and the rates that it may have and has", {},
                  rates_view),
      box_command("rate set", "Overrides parts of a tenant's policy",
                  {tenant,
                   {"--weight", "NUMBER", "Its share beside the others', from 0.001 to 1000000"},
                   {"--min", "RATE", "What it is guaranteed, as in 1gbit; or 0"},
                   {"--max", "RATE", "What it may never pass; or unlimited"}}),
      box_command("rate reset", "Gives a tenant the topology's policy again", {tenant}),
      box_command("job kill", "Fails every group of a job",
                  {{"job", "JOB", "Its SUMBOX_JOB"},
                   {"--tenant", "TENANT", "Whose job, where several have one of that name"}}),
      box_command("reload", "Reads the topology's tenants and servers again", {}),
      top_command(),
      why_command(),
      plan_command(),
  };
}

}  // namespace sumbox
