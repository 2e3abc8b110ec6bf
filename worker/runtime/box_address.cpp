#include "worker/runtime/box_address.hpp"

#include <netdb.h>
#include <netinet/in.h>

#include <cerrno>
#include <cstring>

#include "net/host/shortage.hpp"
#include "worker/runtime/background_thread.hpp"

namespace sumbox {
namespace {

constexpr Duration kRefreshInterval = 1s;

BoxAddress::Answer look_up(const BoxName& name) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  errno = 0;
  if (const int error = getaddrinfo(name.host.c_str(), nullptr, &hints, &found)) {
    // A resolver that cannot open its files may say that there is no such name.
    const int cause = error == EAI_MEMORY ? ENOMEM : errno;
    const bool is_local = error == EAI_SYSTEM || cause == EMFILE || cause == ENOMEM;
    return "cannot find its name: " + (is_local ? explain_errno(cause) : gai_strerror(error));
  }
  sockaddr_in address{};
  std::memcpy(&address, found->ai_addr, sizeof address);
  freeaddrinfo(found);
  return Endpoint{{ntohl(address.sin_addr.s_addr)}, name.port};
}

}  // namespace

BoxAddress::BoxAddress(BoxName name) : name_(std::move(name)) { shared_->answer = look_up(name_); }

BoxAddress::Answer BoxAddress::latest() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->answer;
}

void BoxAddress::refresh(Time now) {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->is_looking || now < next_refresh_ || parse_ipv4(name_.host)) return;
  next_refresh_ = now + kRefreshInterval;
  start_background_thread("sumbox-dns", [name = name_, shared = shared_] {
    Answer answer = look_up(name);
    const std::lock_guard done(shared->mutex);
    // The name server may be down while the box is not.
    if (std::holds_alternative<Endpoint>(answer)) shared->answer = std::move(answer);
    shared->is_looking = false;
  });
  shared_->is_looking = true;
}

}  // namespace sumbox
