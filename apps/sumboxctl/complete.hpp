// Completion for every shell. The scripts in completion/ only pass the command line here.
#pragma once

#include <span>

#include "apps/sumboxctl/command.hpp"

namespace sumbox {

// A line "word<TAB>help" for each way to finish the last of `words`, which are those after
// "sumboxctl". `options` are those that every command takes, and a flag's value is empty.
std::string complete(std::span<const std::string> words, const std::vector<Command>& commands,
                     const std::vector<Parameter>& options, const std::string& usual_socket);

}  // namespace sumbox
