#include <fmt/core.h>

#include <cstdio>
#include <new>

#include "apps/sumbox-bench/box_group.hpp"
#include "apps/sumbox-bench/run.hpp"
#include "base/setup_error.hpp"
#include "base/text.hpp"

namespace sumbox::bench {
namespace {

void print_now(const std::string& text) {
  fmt::print("{}", text);
  if (std::fflush(stdout) != 0) throw SetupError("cannot write to standard output");
}

void run_on_box(const Options& options) {
  BoxGroup group(int64_t{1000} * options.timeout_seconds);
  if (group.info().size == 1)
    fmt::print(stderr,
               "sumbox-bench: one rank never reaches the box, so these are only local times\n");
  const uint64_t wrong = run_cases(group, options, print_now);
  group.close();
  if (wrong > 0) throw SetupError(fmt::format("wrong values: {}, counted over all ranks", wrong));
}

}  // namespace
}  // namespace sumbox::bench

int main(int argc, char** argv) {
  try {
    if (const auto options = sumbox::bench::parse_options(argc, argv))
      sumbox::bench::run_on_box(*options);
    return 0;
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "sumbox-bench: out of memory; lower -e, or give --placement in\n");
  } catch (const std::exception& error) {
    fmt::print(stderr, "sumbox-bench: {}\n", sumbox::printable(error.what()));
  }
  return 1;
}
