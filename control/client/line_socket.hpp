#pragma once

#include <string>
#include <string_view>

#include "base/units.hpp"
#include "net/host/descriptor.hpp"

namespace sumbox {

// A blocking stream socket for one line each way. Every call throws a std::system_error: EAGAIN
// at the deadline, ECONNRESET if the other end hangs up, and EMSGSIZE past kMaxLineBytes.
class LineSocket {
 public:
  static constexpr size_t kMaxLineBytes = 256 * kMiB;

  explicit LineSocket(Descriptor socket) : socket_(std::move(socket)) {}
  static LineSocket connect(const std::string& path, Time deadline);

  std::string ask(std::string_view line, Time deadline) const;  // neither has a line end
  void skip_past(std::string_view text, Time deadline) const;

 private:
  template <typename Call>
  size_t in_time(Time deadline, const Call& call) const;

  Descriptor socket_;
};

}  // namespace sumbox
