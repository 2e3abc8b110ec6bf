// The commands for which the box measures before it answers.
#include "apps/sumboxctl/client.hpp"
#include "apps/sumboxctl/command.hpp"
#include "apps/sumboxctl/load_view.hpp"
#include "apps/sumboxctl/screen.hpp"
#include "base/setup_error.hpp"
#include "control/config/quantity.hpp"
#include "control/explain/replies.hpp"

namespace sumbox {
namespace {

// --timeout counts from when the measurement should end.
std::string measure(const Invocation& in, Duration usual_length, View view) {
  Duration length = usual_length;
  try {
    if (const auto text = in.arguments.find("seconds")) {
      length = std::chrono::round<Duration>(
          std::min(parse_number(*text), seconds(Watches::kLongest)) * 1s);
    }
  } catch (const SetupError& error) {
    throw UsageError(std::string("--seconds: ") + error.what());
  }
  const std::string reply =
      ask_box(in.socket_path, admin_request(in.command, in.arguments), length + in.timeout);
  return present_reply(in.command, reply, view, in.style);
}

void run_top(const Invocation& in) {
  if (in.style == Style::json || !Screen::is_available()) {
    return print_out(measure(in, kTopLength, [](const Json& top) { return top_view(top); }));
  }
  const auto frame = [&] {
    return measure(in, kTopLength, [](const Json& top) { return top_view(top, Screen::lines()); });
  };
  const Screen screen;
  Screen::draw("Measuring. Press q to quit.");
  while (true) Screen::draw(frame());
}

}  // namespace

Command ports_command() {
  Command ports = box_command("ports",
                              "Each port's link, traffic and drops, and the load of rails "
                              "and cores",
                              {}, ports_view);
  ports.run = [totals = ports.run](Invocation in) {
    totals(in);
    if (in.style == Style::json) return;
    in.command = "top";
    in.arguments.given["seconds"] = "0.25";
    print_out(measure(in, {}, link_load_view));
  };
  return ports;
}

Command top_command() {
  return {"top",
          "The load of tenants, jobs, ports, cores and rails, live",
          {{"--seconds", "SECONDS", "How long each sample is: 1"}},
          run_top};
}

Command why_command() {
  return {"why",
          "What limits a job, with the evidence",
          {{"job", "JOB", "Its SUMBOX_JOB"},
           {"--tenant", "TENANT", "Whose job, where several have one of that name"},
           {"--seconds", "SECONDS", "How long to measure, best a few of its steps: 3"}},
          [](const Invocation& in) { print_out(measure(in, kWhyLength, message_view)); }};
}

}  // namespace sumbox
