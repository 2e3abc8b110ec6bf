#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "dataplane/dataplane.hpp"
#include "net/port.hpp"

namespace sumbox {

class Core;

// The threads that run the lanes, one each, from construction to destruction.
class Cores {
 public:
  // How many buffers the pool needs for them, beyond the groups' and the ports' own.
  static size_t spare_buffers(size_t cores, size_t ports);

  // `cpus` has one CPU for each lane, or none to leave the threads to the scheduler.
  Cores(Dataplane& dataplane, std::span<const std::unique_ptr<Port>> ports,
        std::span<const unsigned> cpus);
  ~Cores();

  // After a plan, so that a sleeping lane carries it out.
  void wake();

 private:
  std::vector<std::unique_ptr<Core>> cores_;
  std::vector<std::jthread> threads_;
};

}  // namespace sumbox
