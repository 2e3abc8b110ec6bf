#include <fmt/core.h>

#include <cstdio>
#include <new>
#include <utility>

#include "apps/sumbox-bench/run.hpp"
#include "base/setup_error.hpp"
#include "base/text.hpp"

namespace sumbox::bench {
namespace {

void require_ok(sumbox_status status) {
  if (status != SUMBOX_OK) throw SetupError(sumbox_last_error());
}

// The group that the environment names, on a real box.
class BoxGroup : public Group {
 public:
  explicit BoxGroup(int64_t timeout_ms) : timeout_ms_(timeout_ms) {
    sumbox_options options = {.struct_size = sizeof options, .timeout_ms = timeout_ms};
    sumbox_settings settings = {.struct_size = sizeof settings};
    require_ok(sumbox_get_settings(&options, &settings));
    // Ranks that are started by hand need no name, since their data is nobody's.
    if (*settings.job == '\0') options.job = "sumbox-bench";
    require_ok(sumbox_join(&options, &group_));
  }

  BoxGroup(const BoxGroup&) = delete;
  // Without close(), it fails the other ranks.
  ~BoxGroup() override {
    if (group_ == nullptr) return;
    sumbox_abort(group_, "sumbox-bench stopped early");
    sumbox_close(group_, timeout_ms_);
  }

  sumbox_info info() const override {
    sumbox_info info = {.struct_size = sizeof info};
    require_ok(sumbox_get_info(group_, &info));
    return info;
  }

  void run(const sumbox_collective& collective) override {
    sumbox_ticket ticket = 0;
    require_ok(sumbox_post(group_, &collective, &ticket));
    const sumbox_status status = sumbox_wait(group_, ticket, timeout_ms_);
    if (status == SUMBOX_TIMEOUT) {
      const std::string cause = sumbox_last_error();
      sumbox_abort(group_, cause.c_str());  // until now the library held the buffers
      throw SetupError(cause);
    }
    require_ok(status);
  }

  void close() { require_ok(sumbox_close(std::exchange(group_, nullptr), timeout_ms_)); }

 private:
  int64_t timeout_ms_;
  sumbox_group* group_ = nullptr;
};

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
