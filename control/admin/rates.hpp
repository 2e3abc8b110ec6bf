#pragma once

#include "control/admin/admin.hpp"

namespace sumbox {

// The body of the reply to `rates`: each tenant with its jobs, and each job with its groups.
Json rates_json(const Report& report);

}  // namespace sumbox
