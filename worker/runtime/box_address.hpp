#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <variant>

#include "base/address.hpp"
#include "worker/runtime/settings.hpp"

namespace sumbox {

// Where a listed box is. One that comes back may have a new address under its old name.
class BoxAddress {
 public:
  using Answer = std::variant<Endpoint, std::string>;  // or why there is none

  // This first look-up blocks.
  explicit BoxAddress(BoxName name);

  Answer latest() const;
  // Looks again on a thread of its own, since a slow name server must not hold up the heartbeats.
  void refresh(Time now);

 private:
  struct Shared {
    std::mutex mutex;
    Answer answer;
    bool is_looking = false;
  };

  BoxName name_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  Time next_refresh_{};
};

}  // namespace sumbox
