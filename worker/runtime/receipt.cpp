#include "worker/runtime/receipt.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

#include "net/host/descriptor.hpp"
#include "worker/runtime/variables.hpp"

namespace sumbox {

void send_receipt() {
  const std::optional<std::string> name = from_environment("SUMBOX_RECEIPT");
  if (!name) return;
  sockaddr_un address{.sun_family = AF_UNIX};  // an abstract one, which starts with a zero
  const char* const end =
      fmt::format_to(address.sun_path + 1, "sumbox-run-{}", name->substr(0, 32));
  const size_t size = offsetof(sockaddr_un, sun_path) + (end - address.sun_path);
  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  // After the first receipt nobody listens.
  sendto(sender.get(), "", 0, MSG_DONTWAIT | MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&address), size);
}

}  // namespace sumbox
