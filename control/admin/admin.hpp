// The admin API: one line of JSON each way. docs/sumboxctl.md lists the fields.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "control/report.hpp"

namespace sumbox {

inline constexpr int kAdminVersion = 1;
inline constexpr size_t kMaxAdminRequestBytes = 4096;

// The reply, in ASCII and without a line end. A bad request gets an error reply, and no report is
// gathered for it.
std::string answer_admin_request(std::string_view line, const std::function<Report()>& report);

}  // namespace sumbox
