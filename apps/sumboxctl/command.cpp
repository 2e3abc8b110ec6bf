#include "apps/sumboxctl/command.hpp"

#include <cstdio>

#include "base/setup_error.hpp"

namespace sumbox {

std::vector<Reply> ask_each(const Invocation& in, Duration measuring) {
  const std::string request = admin_request(in.command, in.arguments);
  return talk_to_each(
      in.boxes, [&](const AdminClient& box) { return box.ask(request, measuring + in.timeout); });
}

Outcome present(const Invocation& in, const std::vector<Reply>& replies, const Display& display) {
  if (replies.size() > 1) return present_pool(in.command, replies, display, in.style);
  const Reply& reply = replies.front();
  if (!reply.why_silent.empty()) throw SetupError(reply.box + ": " + reply.why_silent);
  return {present_reply(in.command, reply.line, display.of_box, in.style)};
}

Command box_command(std::string name, std::string summary, std::vector<Parameter> parameters,
                    Display display) {
  return {std::move(name), std::move(summary), std::move(parameters),
          [display](const Invocation& in) { conclude(present(in, ask_each(in), display)); }};
}

Invocation with_owner_of_job(Invocation in) {
  if (in.boxes.size() == 1 || in.arguments.find("tenant")) return in;
  const std::vector<Reply> jobs = ask_each({"jobs", {}, in.boxes, in.timeout});
  if (const auto owner = owner_in_pool(jobs, in.arguments.require("job"))) {
    in.arguments.given["tenant"] = *owner;
  }
  return in;
}

Duration seconds_given(const Invocation& in, Duration usual, Duration longest) {
  try {
    return in.arguments.seconds(usual, longest);
  } catch (const SetupError& error) {
    throw UsageError(std::string("--") + error.what());
  }
}

void conclude(const Outcome& outcome) {
  print_out(outcome.text);
  if (!outcome.failure.empty()) throw SetupError(outcome.failure);
}

void print_out(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw SetupError("cannot write to standard output");
  }
}

}  // namespace sumbox
