// The admin API's replies to the commands that measure. docs/sumboxctl.md lists the fields.
#pragma once

#include <string>

#include "report/why/diagnosis.hpp"

namespace sumbox {

// For how long each measures, unless it is told.
inline constexpr Duration kWhyLength = 3s;
inline constexpr Duration kTopLength = 1s;

std::string why_reply(const Diagnosis& diagnosis);
// The load of every tenant, job, port, rail and core between two reports.
std::string top_reply(const Report& before, const Report& after);

}  // namespace sumbox
