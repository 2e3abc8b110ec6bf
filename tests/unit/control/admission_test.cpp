#include "control/admission.hpp"

#include <doctest/doctest.h>

namespace sumbox {
namespace {

TEST_CASE("the default memory takes 100 groups of 4, and all of it comes back") {
  const Tenant tenant;
  Admission admission(512 * kMiB / 9216, 9216);
  std::vector<Admission::Grant> grants(100, {&tenant, 4});
  for (Admission::Grant& grant : grants) {
    REQUIRE_FALSE(admission.admit(grant).has_value());
    admission.widen(grant, 8896);
    REQUIRE(admission.reserved_bytes() <= 512 * kMiB);
  }
  CHECK(grants.front().window == 1024);
  for (const Admission::Grant& grant : grants) admission.release_memory(grant);
  CHECK(admission.reserved_bytes() == 0);
}

TEST_CASE("a tenant's groups stay within its max_memory") {
  const Tenant tenant{.name = "vision", .max_memory = 1'000'000};
  Admission admission(1'000'000, 1000);
  std::optional<std::string> refusal;
  for (Admission::Grant grant{&tenant, 8}; !(refusal = admission.admit(grant));
       grant = {&tenant, 8}) {
    admission.widen(grant, 896);
  }
  CHECK(admission.reserved_bytes() <= 1'000'000);
  CHECK(admission.reserved_bytes() > 1'000'000 - 40'000);
  CHECK(refusal->find("vision's max_memory") != std::string::npos);
}

}  // namespace
}  // namespace sumbox
