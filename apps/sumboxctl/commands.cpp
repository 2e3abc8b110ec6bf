#include "apps/sumboxctl/command.hpp"

namespace sumbox {

std::vector<Command> all_commands() {
  return {
      box_command("status", "The engine, the memory and dropped packets", {}, status_view),
      box_command("jobs", "Each group of ranks, and who is late", {}, jobs_view),
      box_command("ports", "Each port's link, traffic and drops", {}, ports_view),
      box_command("rates", "The rate that each group may have, and has", {}, rates_view),
  };
}

}  // namespace sumbox
