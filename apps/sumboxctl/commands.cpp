#include "apps/sumboxctl/command.hpp"

namespace sumbox {

std::vector<Command> all_commands() {
  return {
      box_command("status", "The engine, the memory and dropped packets", {}, status_view),
      box_command("jobs", "Each group of ranks, and who is late", {}, jobs_view),
      ports_command(),
      box_command("rates", "The rate that each group may have, and has", {}, rates_view),
      top_command(),
      why_command(),
      plan_command(),
  };
}

}  // namespace sumbox
