#pragma once

#include <mutex>
#include <optional>

#include "worker/runtime/collectives.hpp"
#include "worker/runtime/settings.hpp"

namespace sumbox {

// A group of one rank. It needs no box, socket or thread: each collective is done as it is posted,
// with the bits that a box would give.
class SoloGroup final : public Collectives {
 public:
  explicit SoloGroup(const Settings& settings);

  Ticket post(const sumbox_collective& collective) override;
  void wait(Ticket ticket, Time until) override;
  void abort(const std::string& reason) override;
  void close(Time until) override;
  int completion_descriptor() override;
  sumbox_info info() override;

 private:
  void throw_if_failed() const;

  const std::string own_name_;
  const Type wire_;

  std::mutex mutex_;
  Ticket completed_ = 0;
  std::optional<Failure> failure_;
  CompletionSignal completions_;
};

}  // namespace sumbox
