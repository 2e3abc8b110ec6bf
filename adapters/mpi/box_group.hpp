// A group on the box, which takes collectives even while it is still joining.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sumbox.h"

namespace sumbox::mpi {

struct CloseGroup {
  void operator()(sumbox_group* group) const { sumbox_close(group, 0); }
};
using GroupHandle = std::unique_ptr<sumbox_group, CloseGroup>;

struct Outcome {
  bool has_ended = false;
  std::optional<std::string> failure;
};

class BoxGroup {
 public:
  // Once, from any thread. It posts what has gathered meanwhile.
  void attach(GroupHandle handle);

  // A collective that is refused fails the group, and its wait says why.
  sumbox_ticket post(const sumbox_collective& collective);
  Outcome wait(sumbox_ticket ticket, int64_t timeout_ms);

  // On every rank, since the others would wait for ever for one that only returned an error.
  void fail(const std::string& cause);
  bool is_healthy();

 private:
  void flush();

  std::mutex mutex_;
  std::condition_variable attached_;
  GroupHandle handle_;
  std::vector<sumbox_collective> backlog_;
  sumbox_ticket given_ = 0;
  sumbox_ticket posted_ = 0;
  std::optional<std::string> failure_;
};

}  // namespace sumbox::mpi
