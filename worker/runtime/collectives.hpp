#pragma once

#include <string>

#include "base/units.hpp"
#include "net/host/descriptor.hpp"
#include "sumbox.h"
#include "worker/core/chunker.hpp"
#include "worker/runtime/fork_guard.hpp"

namespace sumbox {

// What the C API needs of a group, flat or local-first. Any thread may call, and every call throws
// WorkerError on failure.
class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual Ticket post(const sumbox_collective& collective) = 0;
  virtual void wait(Ticket ticket, Time until) = 0;
  virtual void abort(const std::string& reason) = 0;
  virtual void close(Time until) = 0;
  virtual int completion_descriptor() = 0;
  virtual sumbox_info info() = 0;

  // In a forked child nothing of it may be touched, not even to free it.
  bool is_inherited() const { return generation_ != fork_generation(); }

 protected:
  static void check_room(uint64_t pending);
  static void check_ticket(Ticket ticket, Ticket posted);
  // What follows the name of a rank that called sumbox_abort.
  static std::string describe_abort(const std::string& reason);

 private:
  const uint64_t generation_ = fork_generation();
};

// A group's completion descriptor. It is made on first use, since most callers only wait.
class CompletionSignal {
 public:
  int descriptor();
  bool is_watched() const { return static_cast<bool>(event_); }
  void raise();
  // Forgets what was raised before the descriptor was made.
  void reset() { was_raised_ = false; }

 private:
  Descriptor event_;
  bool was_raised_ = false;
};

}  // namespace sumbox
