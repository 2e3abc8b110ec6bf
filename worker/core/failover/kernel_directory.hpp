#pragma once

#include <map>
#include <set>
#include <span>
#include <variant>

#include "worker/core/failover/box_slot.hpp"

namespace sumbox {

using KernelChoice = std::variant<message::KernelOffer, std::string>;  // or why there is none

// The users' kernels of a group's boxes. Once the group has called one, it stays with that copy,
// since another might give other bits.
class KernelDirectory {
 public:
  explicit KernelDirectory(uint32_t ranks) : ranks_(ranks) {}

  // The group now streams over these.
  void learn(std::span<BoxSlot* const> in_use, uint32_t chunk_bytes);
  // The copy that all of them have.
  KernelChoice choose(const std::string& name);
  // A kernel that was refused, and would not be now. A rank that asked a moment sooner or later may
  // then have had the other answer, and be waiting for this one.
  std::optional<std::string> refusal_in_doubt() const;
  // Once this rank posts something else, the box finds any rank that has posted the kernel.
  void forget_refusals() { refused_.clear(); }
  // Why a box whose session has started cannot stand in for them, if it cannot.
  std::optional<std::string> objection_to(const BoxSlot& slot) const;

 private:
  struct BoxKernels {
    std::string box;
    std::vector<message::KernelOffer> kernels;
  };

  KernelChoice look_up(const std::string& name) const;
  std::string explain_unknown(const std::string& name) const;
  std::optional<std::string> objection_to(const BoxKernels& box, const message::KernelOffer& wanted,
                                          const std::string& holder) const;

  uint32_t ranks_;
  uint32_t chunk_bytes_ = 0;
  std::vector<BoxKernels> boxes_;
  std::map<std::string, message::KernelOffer> chosen_;  // by name
  std::set<std::string> refused_;
};

}  // namespace sumbox
