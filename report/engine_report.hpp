// The roofline model as an operator sees it. The field names are those of sumboxctl's JSON.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace sumbox {

// The CPU's cores together, or one GPU. Bytes are those of the inputs.
struct EngineReport {
  std::string name;  // "cpu", "gpu0", ...
  std::string hardware;
  uint64_t count = 1;                // cores; 1 for a GPU
  std::optional<std::string> fault;  // why a GPU is out

  // The model of one of them: now, and as measured at start.
  double bytes_per_second = 0;
  double fixed_seconds = 0;
  double start_bytes_per_second = 0;
  double start_fixed_seconds = 0;

  double predicted_share = 0;  // of the input, at full load
  double actual_share = 0;     // of all input since the start
  uint64_t bytes = 0;
  uint64_t batches = 0;  // or parts of them
};

}  // namespace sumbox
