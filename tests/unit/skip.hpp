#pragma once

#include <string_view>

namespace sumbox::test {

// For a test case that this machine cannot run, and that then returns. Unless another case fails,
// the program ends with the status that ctest reports as skipped.
void skip(std::string_view reason);

}  // namespace sumbox::test
