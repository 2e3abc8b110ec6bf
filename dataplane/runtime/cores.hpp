#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "dataplane/lane/dataplane.hpp"
#include "dataplane/runtime/core.hpp"

namespace sumbox {

struct CoreSettings {
  std::vector<unsigned> cpus;  // one for each lane, best first; or none, to leave it to the kernel
  bool polling = false;
  Scheduler::Policy policy = review;
};

// The threads that run the lanes, as many as there are lanes, from construction to destruction.
class Cores {
 public:
  // How many buffers the pool needs for them, beyond the groups' and the ports' own.
  static size_t spare_buffers(size_t cores, size_t ports);

  Cores(Dataplane& dataplane, std::span<const std::unique_ptr<Port>> ports,
        const CoreSettings& settings);

  // After a plan, so that a sleeping lane carries it out.
  void wake();
  void wake(size_t core) { doorbells_[core].ring(); }

  size_t size() const { return cores_.size(); }
  const Core& operator[](size_t core) const { return *cores_[core]; }
  size_t core_of(size_t lane) const { return runners_[lane]->core(); }

 private:
  std::vector<Doorbell> doorbells_;
  std::vector<std::unique_ptr<LaneRunner>> runners_;
  std::vector<std::unique_ptr<Core>> cores_;
  Scheduler scheduler_;
  std::vector<std::jthread> threads_;
};

}  // namespace sumbox
