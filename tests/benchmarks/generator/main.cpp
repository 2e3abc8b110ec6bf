// Plays many ranks of many groups over one memif. scripts/core-cost runs it, and
// docs/performance.md gives the method. Each line of input is an order, and gets a line of JSON
// back:
//   MILLISECONDS  run for that long
//   fill          make the box hold all that it can, until the next order
#include <fmt/core.h>
#include <poll.h>

#include <charconv>
#include <cstdio>
#include <string_view>

#include "dataplane/plan.hpp"
#include "join.hpp"
#include "load.hpp"

namespace sumbox::generator {
namespace {

constexpr const char* kUsage =
    "usage: benchmark_generator SOCKET BOX_PORT GROUPS RANKS CHUNK_BYTES SWEEP_CHUNKS REWRITES "
    "MULTICAST\nBOX_PORT is the box's on loopback, or 0 for a receiver that is no box; "
    "the last two are 0 or 1";

uint32_t number_in(std::string_view text, uint32_t least, uint32_t most) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc{} && end == text.end() && number >= least && number <= most) return number;
  throw SetupError(fmt::format("{:?} is not a number from {} to {}", text, least, most));
}

// Empty at the end of the input.
std::string next_order(Heartbeats& heartbeats) {
  std::fflush(stdout);
  for (pollfd input{STDIN_FILENO, POLLIN}; poll(&input, 1, 20) == 0;) {
    heartbeats.tend(std::chrono::steady_clock::now());
  }
  std::string order;
  for (char letter = 0; read(STDIN_FILENO, &letter, 1) == 1 && letter != '\n';) order += letter;
  return order;
}

void obey(const std::string& order, Load& load) {
  if (order == "fill") {
    fmt::print("{{\"slots\": {}}}\n", load.fill_windows());
    return;
  }
  const Load::Tally tally = load.run_for(std::chrono::milliseconds(number_in(order, 1, 60'000)));
  fmt::print(R"({{"seconds": {}, "idle_seconds": {}, "packets": {}, "sweeps": {}}}{})",
             seconds(tally.time), seconds(tally.idle), tally.packets, tally.sweeps, '\n');
}

void run(std::span<char*> words) {
  if (words.size() != 8) throw SetupError(kUsage);
  const Endpoint box{{0x7f000001}, static_cast<uint16_t>(number_in(words[1], 0, UINT16_MAX))};
  const uint32_t group_count = number_in(words[2], 1, kMaxGroups);
  const uint32_t ranks = number_in(words[3], 2, kMaxRanks);
  const uint32_t chunk_bytes =
      number_in(words[4], chunk_bytes_for(kMinMtu), chunk_bytes_for(kMaxMtu));
  const uint32_t sweep_chunks = number_in(words[5], 1, Shape::kMaxWindow);
  const bool rewrites = number_in(words[6], 0, 1) != 0;
  const bool hears_multicast = number_in(words[7], 0, 1) != 0;
  const bool is_box = box.port != 0;

  Cable cable(words[0], chunk_bytes, rewrites);
  Heartbeats heartbeats;
  std::vector<LoadGroup> groups;
  for (uint32_t i = 0; i < group_count; ++i) {
    groups.emplace_back(is_box ? join_group(box, fmt::format("load{}", i), ranks, cable, heartbeats)
                               : LoadGroup::Terms{.id = static_cast<uint16_t>(i),
                                                  .cookies = std::vector<uint64_t>(ranks),
                                                  .start = {chunk_bytes, Shape::kMinWindow, 1, 1}},
                        cable, hears_multicast);
    heartbeats.tend(std::chrono::steady_clock::now());
  }

  Load load(cable, groups, ranks, sweep_chunks, is_box ? &heartbeats : nullptr);
  std::puts("{}");
  for (std::string order; !(order = next_order(heartbeats)).empty();) obey(order, load);
  load.finish();
}

}  // namespace
}  // namespace sumbox::generator

int main(int argc, char** argv) {
  try {
    sumbox::generator::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
