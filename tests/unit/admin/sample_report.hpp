#pragma once

#include "control/report.hpp"

namespace sumbox {

// No two numbers of a struct are the same, so a field under the wrong name shows.
inline Report sample_report() {
  return {
      .status = {"0.1.0",
                 3725.5,
                 "198.18.0.100:7400",
                 "cpu",
                 "no GPU found",
                 2,
                 3,
                 1,
                 512 * kMiB,
                 24 * kMiB,
                 9000,
                 40,
                 2088,
                 {{"chunks", 77}},
                 {{"bad_cookie", 0}, {"too_short", 5}},
                 {{2, 1, {0, 1}, 90.5, 0.25, 4}, {}},
                 25e9,
                 {{"cpu", "AVX2", 2, {}, 12.5e9, 0.25e-6, 9e9, 0.5e-6, 1, 0.25, kGiB, 6},
                  {"gpu1", "Some GPU", 1, "it broke", 5e10, 2e-5, 4e10, 3e-5, 0, 0.75, 3 * kGiB,
                   7}}},
      .jobs = {{7,
                "vision",
                "resnet",
                "k1",
                "running",
                3,
                75,
                8192,
                256,
                64,
                24 * kMiB,
                77,
                3 * kGiB,
                4,
                6,
                {2},
                12.5,
                {{0, "gpu01", 100, "p0", true},
                 {1, "gpu02", 101, "p0", true},
                 {2, "gpu03", 102, "p0", false}}}},
      .ports = {{"p0",
                 "af_packet",
                 "eth1",
                 "198.18.0.200/24",
                 9000,
                 Rate{10'000'000'000},
                 true,
                 3,
                 11,
                 3 * kGiB,
                 13,
                 kGiB,
                 {{"oversized", 9}, {"no_buffer", 0}},
                 {"turn off tso"}},
                {"lo", "socket", "", "127.0.0.1/32", 1500, Rate::unlimited()}},
      .rates = {{7, "vision", "resnet", Rate::unlimited(), Rate{2'500'000'000}}},
  };
}

}  // namespace sumbox
