#include "worker/runtime/launch/process.hpp"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "net/host/sysfs.hpp"

namespace sumbox {
namespace {

constexpr size_t kMaxGenerations = 32;

CommandLine command_line_of(const std::string& process) {
  CommandLine words;
  std::istringstream file(sysfs::text_of("/proc/" + process + "/cmdline"));
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

std::string parent_of(const std::string& process) {
  std::istringstream status(sysfs::text_of("/proc/" + process + "/status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:\t")) return line.substr(line.find('\t') + 1);
  }
  return "0";
}

std::string file_name(const std::string& path) { return std::filesystem::path(path).filename(); }

std::string python_script_in(const CommandLine& words) {
  for (size_t i = 1; i < words.size() && words[i] != "-c" && words[i] != "-"; ++i) {
    if (!words[i].starts_with('-')) return file_name(words[i]);
    if (words[i] == "-W" || words[i] == "-X") ++i;  // each takes a value
  }
  return "python";
}

}  // namespace

std::vector<CommandLine> command_lines_upwards() {
  std::vector<CommandLine> lines;
  for (std::string process = "self"; lines.size() < kMaxGenerations; process = parent_of(process)) {
    CommandLine words = command_line_of(process);
    if (words.empty()) break;
    lines.push_back(std::move(words));
  }
  return lines;
}

std::string program_name() {
  for (const CommandLine& words : command_lines_upwards()) {
    // A worker of Python's multiprocessing runs the script of the process that started it.
    if (std::ranges::any_of(words, [](const std::string& word) {
          return word.starts_with("from multiprocessing.");
        })) {
      continue;
    }
    const std::string program = file_name(words[0]);
    return program.starts_with("python") ? python_script_in(words) : program;
  }
  return "job";
}

}  // namespace sumbox
