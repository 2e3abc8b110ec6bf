#include <fmt/format.h>

#include <algorithm>

#include "control/check/parts.hpp"

namespace sumbox::check {
namespace {

constexpr int64_t kNvidia = 0x10de;

void explain_absence(const Config& config, std::span<const PciDevice> cards,
                     const CudaUnavailable& absence, Findings& findings) {
  const bool is_wanted = config.engine == EngineKind::cuda || !config.gpus.empty();
  if (cards.empty() && !is_wanted) return findings.ok("GPU", "none, so the CPU sums");
  const auto driverless =
      std::ranges::find_if(cards, [](const PciDevice& card) { return card.driver() != "nvidia"; });
  if (driverless == cards.end()) {
    return findings.warn("GPU", absence.what(),
                         {.advice = fmt::format("{}, or set `engine: cpu`", absence.fix)});
  }
  const std::string driver = driverless->driver();
  Findings::Fix fix{.advice = "install NVIDIA's driver and reboot, or set `engine: cpu`"};
  if (driver.empty()) fix = {{"modprobe nvidia"}, "if there is no such module, " + fix.advice};
  findings.warn("GPU",
                fmt::format("{} is bound to {}, not to nvidia", driverless->address(),
                            driver.empty() ? "no driver" : driver),
                fix);
}

// A GPU reads the packets where they lie.
void check_placement(std::span<const PciDevice> cards, std::optional<unsigned> home,
                     Findings& findings) {
  const auto is_far = [&](const PciDevice& card) {
    const int64_t node = sysfs::number_in(card.folder() / "numa_node").value_or(-1);
    return home && node >= 0 && node != *home;
  };
  if (!cards.empty() && std::ranges::all_of(cards, is_far)) {
    findings.warn("GPU", fmt::format("none is on NUMA node {}, where the packets are", *home),
                  {.advice = "move one to a slot of that node, which `nvidia-smi topo -m` shows"});
  }
  for (const PciDevice& card : cards) check_slot(card, "GPU", findings);
}

}  // namespace

void check_gpus(const Machine& machine, const Config& config, std::optional<unsigned> home,
                Findings& findings) {
  if (config.engine == EngineKind::cpu) return;
  std::vector<PciDevice> cards = machine.pci_devices();
  std::erase_if(cards, [](const auto& card) { return !card.is_gpu() || card.vendor() != kNvidia; });
  try {
    for (const FoundGpu& gpu : machine.find_gpus(config.gpus)) {
      findings.ok("GPU", fmt::format("number {} is {}", gpu.number, gpu.hardware));
    }
    check_placement(cards, home, findings);
  } catch (const CudaUnavailable& absence) {
    explain_absence(config, cards, absence, findings);
  }
}

}  // namespace sumbox::check
