// The commands for which the box measures before it answers.
#include <thread>

#include "apps/sumboxctl/command.hpp"
#include "apps/sumboxctl/load_view.hpp"
#include "apps/sumboxctl/screen.hpp"
#include "control/admin/replies.hpp"

namespace sumbox {
namespace {

Outcome measure(const Invocation& in, Duration usual_length, const Display& display) {
  return present(in, ask_each(in, seconds_given(in, usual_length, Sampler::kLongest)), display);
}

void run_top(const Invocation& in) {
  if (in.style == Style::json || !Screen::is_available()) {
    return conclude(measure(in, kTopLength,
                            {[](const Json& top) { return top_view(top); },
                             [](const Json& pool) { return pool_top_view(pool); }, merge_top}));
  }
  const Display fitted{[](const Json& top) { return top_view(top, Screen::lines()); },
                       [](const Json& pool) { return pool_top_view(pool, Screen::lines()); },
                       merge_top};
  const Screen screen;
  Screen::draw("Measuring. Press q to quit.");
  while (true) {
    const Outcome frame = measure(in, kTopLength, fitted);
    Screen::draw(frame.text);
    // A pool's boxes may come back, but no measurement sets the pace meanwhile.
    if (!frame.failure.empty()) std::this_thread::sleep_for(kTopLength);
  }
}

}  // namespace

Command ports_command() {
  Command ports = box_command("ports",
                              "Each port's link, traffic and drops, and the load of rails "
                              "and cores",
                              {}, {ports_view, pool_ports_view, merge_ports});
  ports.run = [totals = ports.run](Invocation in) {
    totals(in);
    if (in.style == Style::json) return;
    in.command = "top";
    in.arguments.given["seconds"] = "0.25";
    conclude(measure(in, {}, {link_load_view, pool_link_load_view, merge_top}));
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
          {{"job", "JOB", "Its name, as `jobs` shows it"},
           {"--tenant", "TENANT", "Whose job, where several have one of that name"},
           {"--seconds", "SECONDS", "How long to measure, best a few of its steps: 3"}},
          [](const Invocation& in) { conclude(measure(with_owner_of_job(in), kWhyLength, {})); }};
}

}  // namespace sumbox
