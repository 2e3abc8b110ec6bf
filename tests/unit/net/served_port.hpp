#pragma once

#include "net/drivers/ports.hpp"
#include "traffic.hpp"

namespace sumbox::test {

// A box of one port, which the test's own thread serves while it waits.
struct ServedPort {
  explicit ServedPort(const PortSettings& settings, size_t cores = 1)
      : opened(open_ports({settings}, cores, 4 * kMiB, 0)) {}

  template <class Done>
  bool serve_until(Done done) {
    return eventually([&] {
      for (size_t i = 0; i < port.queue_count(); ++i) drain(port.queue(i), arrived);
      return done();
    });
  }

  std::vector<Incoming> take(size_t count) {
    serve_until([&] { return arrived.size() >= count; });
    REQUIRE(arrived.size() == count);
    return std::exchange(arrived, {});
  }

  uint64_t drops(const char* cause) const { return port.statistics().drops.at(cause); }

  bool advises(const char* words) const {
    const std::vector<std::string> advice = port.statistics().advice;
    return std::any_of(advice.begin(), advice.end(),
                       [&](const std::string& line) { return line.find(words) != line.npos; });
  }

  Ports opened;
  BufferPool& pool = *opened.pool;
  Port& port = *opened.ports[0];
  std::vector<Incoming> arrived;
};

}  // namespace sumbox::test
