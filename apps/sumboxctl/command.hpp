// A command of sumboxctl, as plain values. The parser, the help and the shells' completion are all
// made from these, so a command's file needs no CLI11.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "apps/sumboxctl/views.hpp"

namespace sumbox {

// A mistake on the command line, for which sumboxctl exits with 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Parameter {
  // "job" is positional and required, and "--weight" an option. Its argument has no dashes.
  std::string name;
  std::string value;  // what it takes, as in "RATE"; "JOB" and "TENANT" are completed from the box
  std::string help;

  bool is_option() const { return name.starts_with("--"); }
};

// What the operator typed.
struct Invocation {
  std::string command;
  Arguments arguments;
  std::string socket_path;
  Duration timeout{};
  Style style = Style::table;
};

struct Command {
  std::string name;  // one word or two, as in "rate set"
  std::string summary;
  std::vector<Parameter> parameters;
  std::function<void(const Invocation&)> run;  // prints, or throws a SetupError
};

// A command that sends its arguments to the box's AdminCommand of the same name, and shows the
// reply.
Command box_command(std::string name, std::string summary, std::vector<Parameter> parameters,
                    View view = message_view);

void print_out(std::string_view text);  // to standard output, at once

Command ports_command();
Command top_command();
Command why_command();
Command plan_command();

std::vector<Command> all_commands();  // in the order of the help

}  // namespace sumbox
