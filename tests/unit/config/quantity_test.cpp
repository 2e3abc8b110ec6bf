#include "control/config/quantity.hpp"

#include "tests/unit/config/topology.hpp"

using namespace sumbox;

TEST_CASE("a rate means the same however it is spelled") {
  for (const char* text : {"2.5gbit", "2.5 Gbit", " 2.5 Gbit/s ", "2500MBIT", "2.5\u00a0gbit",
                           "2_500_000kbit", "2.5e9bit", "+.0025tbit"}) {
    CAPTURE(text);
    CHECK(parse_rate(text).bits_per_second == 2'500'000'000);
  }
  CHECK(parse_rate("4.35gbit").bits_per_second == 4'350'000'000);
  CHECK(parse_rate("0") == Rate{});
  CHECK(parse_rate("Unlimited").is_unlimited());
}

TEST_CASE("a rate that could be bits or bytes is refused") {
  for (const char* text : {"10gbps", "10 Gbps", "10G", "10", "10GB/s", "10 Gb/s", "gbit", ""}) {
    check_contains(error_from([&] { parse_rate(text); }), "gbit");
  }
  check_contains(error_from([] { parse_rate("10gbps"); }), "bytes to tc");
}

TEST_CASE("sizes take binary and decimal units") {
  CHECK(parse_size("2GiB") == 2'147'483'648);
  CHECK(parse_size("1.5 mib") == 1'572'864);
  CHECK(parse_size("2GB") == 2'000'000'000);
  CHECK(parse_size("4096") == 4096);
  check_contains(error_from([] { parse_size("2G"); }), "GiB");
  check_contains(error_from([] { parse_size("1e17GiB"); }), "too large");
}

TEST_CASE("numbers are finite, not negative and not open to two readings") {
  CHECK(parse_number("0x2e") == 46);
  CHECK(parse_number("0.5") == 0.5);
  for (const char* text : {"nan", "inf", ".inf", "0xinf", "0x-1", "-1", "+-1", "1e999", "010",
                           "1,5", "1 000", "1.2.3", "."}) {
    CAPTURE(text);
    CHECK_THROWS_AS(parse_number(text), SetupError);
  }
}
