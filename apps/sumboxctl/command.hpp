// A command of sumboxctl, as plain values. The parser, the help and the shells' completion are all
// made from these, so a command's file needs no CLI11.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "apps/sumboxctl/views.hpp"

namespace sumbox {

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

std::vector<Command> all_commands();  // in the order of the help

}  // namespace sumbox
