// sumbox-check: tries the path from this host to each box, as a job's rank would.
#include <fmt/core.h>

#include "base/text.hpp"
#include "worker/check/path_check.hpp"
#include "worker/runtime/error.hpp"

using namespace sumbox;

namespace {

constexpr const char* kUsage = R"(usage: sumbox-check [BOXES]

Checks the path from this host to each box, and prints the fix for what it finds. It joins as a
group of two, with the settings that a job's ranks would have: SUMBOX_ADDR, SUMBOX_TENANT,
SUMBOX_TOKEN or SUMBOX_TOKEN_FILE, and SUMBOX_IFNAME or SUMBOX_DPDK. It sends each box 8 MiB.

  BOXES  host:port, with commas between several; by default SUMBOX_ADDR

The exit status is 1 if a job could not use one of the boxes. Warnings do not change it.
)";

}  // namespace

int main(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (first == "--help" || first == "-h") {
    fmt::print("{}", kUsage);
    return 0;
  }
  if (argc > 2 || first.starts_with('-')) {
    fmt::print(stderr, "sumbox-check: give one list of boxes, or none; see sumbox-check --help\n");
    return 2;
  }
  try {
    const Settings settings = read_settings({.address = argv[1], .job = "sumbox-check", .size = 1});
    Findings findings;
    check_host(settings, findings);
    for (const BoxName& box : settings.boxes) check_path(settings, box, findings);
    fmt::print("{}", findings.text());
    if (std::fflush(stdout) != 0) throw_system_error("write to standard output");
    return findings.count(Remark::Level::error) > 0 ? 1 : 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "sumbox-check: {}\n", printable(error.what()));
    return 1;
  }
}
