#include "dataplane/cores.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/prctl.h>

#include "base/setup_error.hpp"
#include "dataplane/core.hpp"
#include "net/ports.hpp"

namespace sumbox {

size_t Cores::spare_buffers(size_t cores, size_t ports) {
  return cores * (Lane::spare_buffers(ports) + Core::spare_buffers(cores));
}

Cores::Cores(Dataplane& dataplane, std::span<const std::unique_ptr<Port>> ports,
             std::span<const unsigned> cpus) {
  const size_t count = dataplane.lane_count();
  for (size_t i = 0; i < count; ++i) {
    cores_.push_back(std::make_unique<Core>(i, count, dataplane.lane(i), ports, !cpus.empty()));
  }
  for (size_t i = 0; i < count; ++i) {
    std::jthread& thread = threads_.emplace_back([this, i](const std::stop_token& stop) {
      prctl(PR_SET_TIMERSLACK, 1000UL);  // the default would add 50 µs to every short sleep
      attach_thread();
      cores_[i]->run(cores_, stop);
    });
    pthread_setname_np(thread.native_handle(), fmt::format("sumbox-lane{}", i).c_str());
    if (cpus.empty()) continue;
    cpu_set_t only{};
    CPU_SET(cpus[i], &only);
    if (pthread_setaffinity_np(thread.native_handle(), sizeof only, &only) != 0) {
      throw SetupError(fmt::format(
          "dataplane.cores: this process cannot run on CPU {}: choose from those that `taskset "
          "-cp $$` lists",
          cpus[i]));
    }
  }
}

Cores::~Cores() = default;

void Cores::wake() {
  for (const std::unique_ptr<Core>& core : cores_) core->wake();
}

}  // namespace sumbox
