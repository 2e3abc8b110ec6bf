#include "apps/sumboxctl/command.hpp"

#include <cstdio>

#include "apps/sumboxctl/client.hpp"
#include "base/setup_error.hpp"

namespace sumbox {

Command box_command(std::string name, std::string summary, std::vector<Parameter> parameters,
                    View view) {
  return {std::move(name), std::move(summary), std::move(parameters), [view](const Invocation& in) {
            const std::string reply =
                ask_box(in.socket_path, admin_request(in.command, in.arguments), in.timeout);
            print_out(present_reply(in.command, reply, view, in.style));
          }};
}

void print_out(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw SetupError("cannot write to standard output");
  }
}

}  // namespace sumbox
