#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "apps/sumboxctl/client.hpp"
#include "apps/sumboxctl/views.hpp"
#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "control/config.hpp"

using namespace sumbox;

int main(int argc, char** argv) {
  std::string socket_path = Config().admin_socket;
  double timeout_seconds = 5;
  bool json = false;

  CLI::App app("Shows what a running sumbox is doing.", "sumboxctl");
  app.set_version_flag("--version", "sumboxctl " SUMBOX_VERSION_TEXT);
  app.add_option("--socket", socket_path, "The box's control.admin_socket")
      ->type_name("PATH")
      ->capture_default_str();
  app.add_option("--timeout", timeout_seconds, "How long to wait for the box")
      ->type_name("SECONDS")
      ->capture_default_str();
  app.add_flag("--json", json, "Print every field, as JSON");
  app.fallthrough()->require_subcommand(0, 1);
  app.add_subcommand("status", "The engine, the memory and dropped packets");
  app.add_subcommand("jobs", "Each group of ranks, and who is late");
  app.add_subcommand("ports", "Each port's link, traffic and drops");
  app.add_subcommand("rates", "The rate that each group may have, and has");

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty())
      throw CLI::RequiredError("one of status, jobs, ports and rates");
    const bool timeout_is_sane = timeout_seconds > 0 && timeout_seconds <= 86400;  // NaN is not
    if (!timeout_is_sane)
      throw CLI::ValidationError("--timeout", "give more than 0 seconds, up to 86400");

    const std::string command = app.get_subcommands().front()->get_name();
    const auto timeout = std::chrono::duration_cast<Duration>(timeout_seconds * 1s);
    const std::string reply = ask_box(socket_path, command, timeout);
    fmt::print("{}", present_reply(command, reply, json ? Style::json : Style::table));
    if (std::fflush(stdout) != 0) throw SetupError("cannot write to standard output");
    return 0;
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "sumboxctl: {}; see sumboxctl --help\n", printable(error.what()));
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "sumboxctl: {}\n", printable(error.what()));
    return 1;
  }
}
