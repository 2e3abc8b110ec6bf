#pragma once

#include <cstdint>

#include "apps/sumbox-bench/group.hpp"

namespace sumbox::bench {

// The group that the environment names, on a real box.
class BoxGroup : public Group {
 public:
  explicit BoxGroup(int64_t timeout_ms);
  BoxGroup(const BoxGroup&) = delete;
  ~BoxGroup() override;  // without close(), it fails the other ranks

  sumbox_info info() const override;
  void run(const sumbox_collective& collective) override;
  void close();

 private:
  int64_t timeout_ms_;
  sumbox_group* group_ = nullptr;
};

}  // namespace sumbox::bench
