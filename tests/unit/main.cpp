#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>

#include "tests/unit/skip.hpp"

namespace {

constexpr int kSkipReturnCode = 77;
bool has_skipped = false;

}  // namespace

void sumbox::test::skip(std::string_view reason) {
  MESSAGE("skipped: " << reason);
  has_skipped = true;
}

int main(int argc, char** argv) {
  const int status = doctest::Context(argc, argv).run();
  if (status != 0 || !has_skipped) return status;
  std::cout << "SKIPPED: the cases that say so above could not run, and have not passed\n";
  return kSkipReturnCode;
}
