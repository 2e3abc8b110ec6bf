// What /proc says of this process and of those that started it.
#pragma once

#include <string>
#include <vector>

namespace sumbox {

using CommandLine = std::vector<std::string>;  // never empty

// This process's, then its parent's, and so on as far as they can be seen.
std::vector<CommandLine> command_lines_upwards();

// The program's file name, or under Python that of its script or module.
std::string program_name();

}  // namespace sumbox
