#pragma once

#include <nlohmann/json.hpp>

#include "base/setup_error.hpp"
#include "control/admin/admin.hpp"

namespace sumbox {

// Passes a good reply to `read`, which may also find that it is none. Then, or for an error reply,
// it throws a SetupError.
template <class Read>
auto read_reply(std::string_view reply, const Read& read) {
  try {
    const Json json = Json::parse(reply);
    if (json.contains("error")) throw SetupError(json.at("error").get<std::string>());
    if (json.at("version") != kAdminVersion) {
      throw SetupError("the box speaks another admin API; use the sumboxctl that came with it");
    }
    return read(json);
  } catch (const Json::exception&) {
    throw SetupError("the answer is not a sumbox's; give its control.admin_socket with --socket");
  }
}

}  // namespace sumbox
