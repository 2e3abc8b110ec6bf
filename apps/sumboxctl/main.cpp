#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <set>

#include "apps/sumboxctl/command.hpp"
#include "apps/sumboxctl/complete.hpp"
#include "base/text.hpp"
#include "control/config/config.hpp"

using namespace sumbox;

namespace {

constexpr size_t kMaxListedBoxes = 32;

// "rate set" goes under "rate", whose help lists what follows it.
CLI::App& parent_of(CLI::App& app, const std::string& first, const std::string& second) {
  const auto found = app.get_subcommands([&](CLI::App* each) { return each->check_name(first); });
  if (found.empty()) return *app.add_subcommand(first, fmt::format("With {}", second));
  return *found[0]->description(fmt::format("{} or {}", found[0]->get_description(), second));
}

CLI::App& add_command(CLI::App& app, const Command& command, Arguments& arguments) {
  const size_t space = command.name.find(' ');
  const bool has_two_words = space != std::string::npos;
  const std::string last = has_two_words ? command.name.substr(space + 1) : command.name;
  CLI::App& parent = has_two_words ? parent_of(app, command.name.substr(0, space), last) : app;
  CLI::App& parser = *parent.add_subcommand(last, command.summary);
  for (const Parameter& parameter : command.parameters) {
    const std::string key = parameter.name.substr(parameter.is_option() ? 2 : 0);
    if (parameter.value.empty()) {
      const auto raise = [&arguments, key] { arguments.given[key]; };
      parser.add_flag_callback(parameter.name, raise, parameter.help);
      continue;
    }
    const auto keep = [&arguments, key](const std::string& text) { arguments.given[key] = text; };
    parser.add_option_function<std::string>(parameter.name, keep, parameter.help)
        ->type_name(parameter.value)
        ->required(!parameter.is_option());
  }
  return parser;
}

UsageError no_command(CLI::App& app) {
  CLI::App& typed = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  std::vector<std::string> words;
  for (const CLI::App* next : typed.get_subcommands(nullptr)) words.push_back(next->get_name());
  return UsageError{fmt::format("give one of {}", fmt::join(words, ", "))};
}

std::vector<Parameter> options_of(const CLI::App& app) {
  std::vector<Parameter> options;
  for (const CLI::Option* option : app.get_options()) {
    options.push_back({option->get_name(),
                       option->get_expected() > 0 ? option->get_type_name() : "",
                       option->get_description()});
  }
  return options;
}

AdminClients clients_for(const std::vector<std::string>& sockets,
                         const std::vector<std::string>& hosts, const std::string& ssh) {
  AdminClients boxes;
  for (const std::string& path : sockets) boxes.push_back(socket_client(path));
  for (const std::string& host : hosts) boxes.push_back(relay_client(host, ssh));
  if (boxes.empty()) boxes.push_back(socket_client(Config().admin_socket));
  if (boxes.size() > kMaxListedBoxes) {
    throw UsageError(fmt::format("give at most {} boxes", kMaxListedBoxes));
  }
  std::set<std::string> names;
  for (const AdminClient& box : boxes) {
    if (!names.insert(box.name).second) throw UsageError("give " + box.name + " only once");
  }
  return boxes;
}

int refuse_usage(const std::exception& error) {
  fmt::print(stderr, "sumboxctl: {}; see sumboxctl --help\n", printable(error.what()));
  return 2;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<Command> commands = all_commands();
  const Command* chosen = nullptr;
  Invocation invocation;
  std::vector<std::string> sockets;
  std::vector<std::string> hosts;
  std::string ssh = "ssh -o BatchMode=yes";
  double timeout_seconds = 5;
  bool json = false;

  CLI::App app("Shows and steers what a running sumbox is doing.", "sumboxctl");
  app.set_version_flag("--version", "sumboxctl " SUMBOX_VERSION_TEXT);
  app.add_option("--socket", sockets, "A box's control.admin_socket; repeat it for a pool")
      ->type_name("PATH")
      ->allow_extra_args(false)
      ->default_str(Config().admin_socket);
  app.add_option("--host", hosts, "Boxes on other machines, comma-separated")
      ->type_name("HOST[:/SOCKET]")
      ->allow_extra_args(false)
      ->delimiter(',');
  app.add_option("--ssh", ssh, "What runs a command on a --host")
      ->type_name("COMMAND")
      ->capture_default_str();
  app.add_option("--timeout", timeout_seconds, "How long to wait for the box")
      ->type_name("SECONDS")
      ->capture_default_str();
  app.add_flag("--json", json, "Print every field, as JSON");
  app.fallthrough()->require_subcommand(0, 1);
  for (const Command& command : commands) {
    add_command(app, command, invocation.arguments).callback([&] { chosen = &command; });
  }

  try {
    if (argc > 1 && std::string_view(argv[1]) == "--complete") {
      const std::vector<std::string> words(argv + 2, argv + argc);
      print_out(complete(words, commands, options_of(app), Config().admin_socket));
      return 0;
    }
    app.parse(argc, argv);
    if (chosen == nullptr) throw no_command(app);
    const bool timeout_is_sane = timeout_seconds > 0 && timeout_seconds <= 86400;  // NaN is not
    if (!timeout_is_sane)
      throw CLI::ValidationError("--timeout", "give more than 0 seconds, up to 86400");

    invocation.command = chosen->name;
    invocation.boxes = clients_for(sockets, hosts, ssh);
    invocation.timeout = std::chrono::duration_cast<Duration>(timeout_seconds * 1s);
    invocation.style = json ? Style::json : Style::table;
    chosen->run(invocation);
    return 0;
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return refuse_usage(error);
  } catch (const UsageError& error) {
    return refuse_usage(error);
  } catch (const std::exception& error) {
    fmt::print(stderr, "sumboxctl: {}\n", printable(error.what()));
    return 1;
  }
}
