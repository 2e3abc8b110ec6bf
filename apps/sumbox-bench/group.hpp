#pragma once

#include <sumbox.h>

namespace sumbox::bench {

// The ranks that are measured together.
class Group {
 public:
  virtual ~Group() = default;

  virtual sumbox_info info() const = 0;
  // Returns when the collective has ended, or throws a SetupError. Either way the buffers are the
  // caller's again.
  virtual void run(const sumbox_collective& collective) = 0;
};

}  // namespace sumbox::bench
