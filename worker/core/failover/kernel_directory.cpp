#include "worker/core/failover/kernel_directory.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace sumbox {
namespace {

const message::KernelOffer* find_offer(std::span<const message::KernelOffer> kernels,
                                       const std::string& name) {
  const auto found = std::ranges::find(kernels, name, &message::KernelOffer::name);
  return found != kernels.end() ? &*found : nullptr;
}

}  // namespace

void KernelDirectory::learn(std::span<BoxSlot* const> in_use, uint32_t chunk_bytes) {
  chunk_bytes_ = chunk_bytes;
  boxes_.clear();
  for (const BoxSlot* slot : in_use)
    boxes_.push_back({slot->name(), slot->session()->handshake().start().kernels});
}

KernelChoice KernelDirectory::choose(const std::string& name) {
  if (const auto found = chosen_.find(name); found != chosen_.end()) return found->second;
  KernelChoice choice = look_up(name);
  if (const auto* offer = std::get_if<message::KernelOffer>(&choice)) {
    chosen_[name] = *offer;
  } else {
    refused_.insert(name);
  }
  return choice;
}

std::optional<std::string> KernelDirectory::refusal_in_doubt() const {
  for (const std::string& name : refused_) {
    if (std::holds_alternative<message::KernelOffer>(look_up(name))) return name;
  }
  return std::nullopt;
}

KernelChoice KernelDirectory::look_up(const std::string& name) const {
  for (const BoxKernels& holder : boxes_) {
    const message::KernelOffer* const offer = find_offer(holder.kernels, name);
    if (offer == nullptr || !offer->is_valid()) continue;
    for (const BoxKernels& box : boxes_) {
      if (auto objection = objection_to(box, *offer, "the box at " + holder.box + " has"))
        return std::move(*objection);
    }
    if (const size_t bytes = offer->reduction().input_size(); bytes > chunk_bytes_) {
      return fmt::format(
          "the kernel '{}' has records of {} bytes, and this group's chunks have {}: raise the MTU",
          name, bytes, chunk_bytes_);
    }
    return *offer;
  }
  return explain_unknown(name);
}

std::string KernelDirectory::explain_unknown(const std::string& name) const {
  std::set<std::string> names;
  for (const BoxKernels& box : boxes_) {
    for (const message::KernelOffer& kernel : box.kernels) names.insert(kernel.name);
  }
  return fmt::format(
      "there is no kernel '{:.100}': the {} {}", name, boxes_.size() > 1 ? "boxes have" : "box has",
      names.empty() ? "none under reduce.kernels" : fmt::to_string(fmt::join(names, ", ")));
}

std::optional<std::string> KernelDirectory::objection_to(const BoxSlot& slot) const {
  for (const auto& [name, wanted] : chosen_) {
    const BoxKernels box{slot.name(), slot.session()->handshake().start().kernels};
    if (auto objection = objection_to(box, wanted, "this job uses")) return objection;
  }
  return std::nullopt;
}

std::optional<std::string> KernelDirectory::objection_to(const BoxKernels& box,
                                                         const message::KernelOffer& wanted,
                                                         const std::string& holder) const {
  constexpr const char* kFix = "install the same file on every box";
  const message::KernelOffer* const own = find_offer(box.kernels, wanted.name);
  if (own == nullptr) {
    return fmt::format("the box at {} lacks the kernel '{}', which {}: {}", box.box, wanted.name,
                       holder, kFix);
  }
  if (own->digest != wanted.digest) {
    return fmt::format(
        "the copies of the kernel '{}' differ: {} SHA-256 {:.12}, and the box at {} has {:.12}: {}",
        wanted.name, holder, wanted.digest, box.box, own->digest, kFix);
  }
  if (own->most_ranks < ranks_) {
    return fmt::format("the kernel '{}' takes at most {} ranks on the box at {}, and not {}",
                       wanted.name, own->most_ranks, box.box, ranks_);
  }
  return std::nullopt;
}

}  // namespace sumbox
