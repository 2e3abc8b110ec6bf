#include "dataplane/runtime/cores.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/prctl.h>

#include "base/setup_error.hpp"
#include "net/drivers/ports.hpp"

namespace sumbox {
namespace {

Core::Waiting waiting_for(const CoreSettings& settings) {
  if (settings.polling) return Core::Waiting::poll;
  return settings.cpus.empty() ? Core::Waiting::sleep : Core::Waiting::spin_then_sleep;
}

void pin(std::jthread& thread, unsigned cpu) {
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  if (pthread_setaffinity_np(thread.native_handle(), sizeof only, &only) == 0) return;
  throw SetupError(fmt::format(
      "dataplane.cores: this process cannot run on CPU {}: choose from those that `taskset -cp $$` "
      "lists",
      cpu));
}

}  // namespace

size_t Cores::spare_buffers(size_t cores, size_t ports) {
  return cores * (Lane::spare_buffers(ports) + LaneRunner::spare_buffers(cores));
}

Cores::Cores(Dataplane& dataplane, std::span<const std::unique_ptr<Port>> ports,
             const CoreSettings& settings)
    : doorbells_(dataplane.lane_count()),
      scheduler_(dataplane.lane_count(), settings.policy, std::chrono::steady_clock::now()) {
  const size_t count = dataplane.lane_count();
  for (size_t i = 0; i < count; ++i) {
    runners_.push_back(std::make_unique<LaneRunner>(i, dataplane.lane(i), ports, doorbells_));
  }
  for (size_t i = 0; i < count; ++i) {
    cores_.push_back(std::make_unique<Core>(i, waiting_for(settings), doorbells_[i], runners_));
  }
  for (size_t i = 0; i < count; ++i) {
    std::jthread& thread = threads_.emplace_back([this, i](const std::stop_token& stop) {
      prctl(PR_SET_TIMERSLACK, 1000UL);  // the default would add 50 µs to every short sleep
      attach_thread();
      cores_[i]->run(cores_, scheduler_, stop);
    });
    pthread_setname_np(thread.native_handle(), fmt::format("sumbox-core{}", i).c_str());
    if (!settings.cpus.empty()) pin(thread, settings.cpus[i]);
  }
}

void Cores::wake() {
  for (const std::unique_ptr<LaneRunner>& runner : runners_) runner->wake();
}

}  // namespace sumbox
