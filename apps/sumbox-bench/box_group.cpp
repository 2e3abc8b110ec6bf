#include "apps/sumbox-bench/box_group.hpp"

#include <string>
#include <utility>

#include "base/setup_error.hpp"

namespace sumbox::bench {
namespace {

void require_ok(sumbox_status status) {
  if (status != SUMBOX_OK) throw SetupError(sumbox_last_error());
}

}  // namespace

BoxGroup::BoxGroup(int64_t timeout_ms) : timeout_ms_(timeout_ms) {
  sumbox_options options = {.struct_size = sizeof options, .timeout_ms = timeout_ms};
  sumbox_settings settings = {.struct_size = sizeof settings};
  require_ok(sumbox_get_settings(&options, &settings));
  // Ranks that are started by hand need no name, since their data is nobody's.
  if (*settings.job == '\0') options.job = "sumbox-bench";
  require_ok(sumbox_join(&options, &group_));
}

BoxGroup::~BoxGroup() {
  if (group_ == nullptr) return;
  sumbox_abort(group_, "sumbox-bench stopped early");
  sumbox_close(group_, timeout_ms_);
}

sumbox_info BoxGroup::info() const {
  sumbox_info info = {.struct_size = sizeof info};
  require_ok(sumbox_get_info(group_, &info));
  return info;
}

void BoxGroup::run(const sumbox_collective& collective) {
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

void BoxGroup::close() { require_ok(sumbox_close(std::exchange(group_, nullptr), timeout_ms_)); }

}  // namespace sumbox::bench
