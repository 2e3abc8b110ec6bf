#include "dataplane/lane/pacer.hpp"

#include <doctest/doctest.h>

#include <array>
#include <thread>

namespace sumbox {
namespace {

constexpr Rate kBytePerMicrosecond{8'000'000};
constexpr Time kNow = Time(1h);

TEST_CASE("rule: a tenant's groups stay within its max together, whatever each is allowed") {
  for (const bool is_light : {false, true}) {
    Bucket ceiling;
    std::array<Pacer, 50> pacers;
    for (Pacer& pacer : pacers) {
      pacer.set(
          {.rate = kBytePerMicrosecond, .tenant_max = kBytePerMicrosecond, .is_light = is_light},
          ceiling);
    }
    uint64_t bytes = 0;
    for (Time now = kNow; now < kNow + 1s; now += 100us) {
      for (Pacer& pacer : pacers) {
        if (pacer.due() > now) continue;
        pacer.charge(1000, now);
        bytes += 1000;
      }
    }
    CHECK(bytes == doctest::Approx(1e6).epsilon(0.03));
  }
}

TEST_CASE("no charge is lost between threads") {
  Bucket bucket;
  bucket.set_rate(kBytePerMicrosecond);
  bucket.charge(0, kNow);
  const Time before = bucket.due();
  {
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 100'000; ++i) bucket.charge(10, kNow);
      });
    }
  }
  CHECK(bucket.due() - before == 4s);
}

TEST_CASE("charges of a few nanoseconds add up to the rate") {
  Bucket bucket;
  bucket.set_rate({3'200'000'000'000});
  bucket.charge(0, kNow);
  const Time before = bucket.due();
  for (int i = 0; i < 100'000; ++i) bucket.charge(1538, kNow);  // 3.845 ns each
  CHECK((bucket.due() - before) / 1.0us == doctest::Approx(384.5));
}

TEST_CASE("a higher rate pays a debt off sooner, and a lower one does not add to it") {
  Bucket bucket;
  bucket.set_rate({8000});
  bucket.charge(9001, kNow);
  CHECK(bucket.due() == kNow + 9s);
  bucket.set_rate(kBytePerMicrosecond);
  CHECK((bucket.due() - kNow) / 1.0ms == doctest::Approx(9));
  bucket.set_rate({8000});
  CHECK(bucket.due() <= kNow + 9ms);
}

TEST_CASE("a rate that wavers does not wear a debt away") {
  Bucket bucket;
  bucket.set_rate(kBytePerMicrosecond);
  bucket.charge(51'000, kNow);
  for (int i = 0; i < 20; ++i) {
    bucket.set_rate({7'000'000});
    bucket.set_rate(kBytePerMicrosecond);
  }
  CHECK(bucket.due() == kNow + 50ms);
}

}  // namespace
}  // namespace sumbox
