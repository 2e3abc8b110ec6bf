#include "worker/runtime/host_site.hpp"

#include "worker/runtime/control_link.hpp"
#include "worker/runtime/idle.hpp"
#include "worker/runtime/transport.hpp"

namespace sumbox {
namespace {

constexpr Duration kFullSocketRetry = 100us;

}  // namespace

class HostSite::SocketLink final : public Link {
 public:
  SocketLink(HostSite& site, size_t box)
      : site_(site),
        watcher_(site.poller_.for_box(box)),
        ready_(site.ready_.of_box[box]),
        transport_(site.nics_, watcher_),
        control_(site.addresses_[box].latest()) {
    watcher_.watch(control_.descriptor(), Poller::kControl);
    ready_ = Poller::kControl;
  }
  // A forked child may hold the sockets open, and the poller would then go on reporting them.
  ~SocketLink() override {
    watcher_.ignore(control_.descriptor());
    transport_.stop();
  }

  Host& host() override { return transport_; }

  void receive(Session& session, Time now) override {
    const uint32_t ready = std::exchange(ready_, 0);
    transport_.receive(ready, session, now);
    if ((ready & Poller::kControl) == 0) return;
    std::vector<Message> messages;
    const bool is_open = control_.receive(messages);
    for (const Message& message : messages) session.receive(message, now);
    if (is_open) return;
    watcher_.ignore(control_.descriptor());
    session.disconnected(control_.error());
  }

  Time send(Session& session, Time now) override {
    const bool sent_all = transport_.send(session, now);
    control_.send(session.take_messages());
    site_.has_unsent_ |= !sent_all;
    release_idle_memory(session, now);
    return sent_all ? session.deadline() : now + kFullSocketRetry;
  }

 private:
  // Once after each spell of results, and once after a new session's probes.
  void release_idle_memory(const Session& session, Time now) {
    if (std::exchange(phase_, session.phase()) != session.phase()) phase_began_ = now;
    const Time last_used = std::max(phase_began_, site_.last_result_);
    if (released_ < last_used && now - last_used >= kIdleTimeout && transport_.release_memory())
      released_ = now;
  }

  HostSite& site_;
  Poller::Watcher watcher_;
  uint32_t& ready_;
  Transport transport_;
  ControlLink control_;
  Session::Phase phase_ = Session::Phase::greeting;
  Time phase_began_{};
  Time released_{};
};

HostSite::HostSite(const Settings& settings, Poller& poller)
    : nics_(find_nics(settings)),
      poller_(poller),
      addresses_(settings.boxes.begin(), settings.boxes.end()) {}

std::unique_ptr<Link> HostSite::dial(size_t box) {
  if ((dialled_ >> box & 1) != 0) addresses_[box].refresh(clock_now());
  dialled_ |= uint32_t{1} << box;
  return std::make_unique<SocketLink>(*this, box);
}

BufferPool& HostSite::make_pool(size_t buffers, uint32_t buffer_bytes) {
  pool_.emplace(buffers, buffer_bytes);
  pool_->prefer_hugepages();  // a large tensor streams through all of it
  return *pool_;
}

void HostSite::release_idle_memory(Time now) {
  if (pool_ && now - last_result_ >= kIdleTimeout) pool_->release_memory();
}

}  // namespace sumbox
