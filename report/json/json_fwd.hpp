#pragma once

#include <nlohmann/json_fwd.hpp>

namespace sumbox {

using Json = nlohmann::ordered_json;

}  // namespace sumbox
