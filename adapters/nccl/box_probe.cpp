#include "adapters/nccl/box_probe.hpp"

#include <fmt/format.h>

#include <deque>
#include <mutex>
#include <thread>

#include "worker/runtime/control_link.hpp"
#include "worker/runtime/error.hpp"
#include "worker/runtime/poller.hpp"

namespace sumbox::nccl {
namespace {

constexpr Duration kGreetingTimeout = 3500ms;  // for TCP's third try, or for a box that restarts
constexpr Duration kRedialInterval = 250ms;
constexpr Duration kRememberFailure = 30s;  // a job makes its communicators in bursts

class Dialler {
 public:
  explicit Dialler(const BoxName& box) : box_(box), address_(box) {}

  bool is_greeted(Time now) {
    if (!link_ && now < next_dial_) return false;
    if (!link_) link_.emplace(address_.latest());
    std::vector<Message> messages;
    if (!link_->receive(messages)) {
      if (!link_->error().empty()) fault_ = link_->error();
      link_.reset();
      next_dial_ = now + kRedialInterval;
    }
    return !messages.empty();
  }

  std::string describe() const { return fmt::format("{} ({})", box_.text(), fault_); }

 private:
  BoxName box_;
  BoxAddress address_;
  std::optional<ControlLink> link_;
  Time next_dial_{};
  std::string fault_ = "no answer";
};

// Empty if a box answers.
std::string probe(const Settings& settings) {
  std::deque<Dialler> diallers(settings.boxes.begin(), settings.boxes.end());
  for (const Time end = clock_now() + kGreetingTimeout; clock_now() < end;) {
    for (Dialler& dialler : diallers) {
      if (dialler.is_greeted(clock_now())) return "";
    }
    std::this_thread::sleep_for(1ms);
  }
  std::vector<std::string> faults;
  faults.reserve(diallers.size());
  for (const Dialler& dialler : diallers) faults.push_back(dialler.describe());
  return fmt::format("cannot reach {}: check that sumboxd is running, and SUMBOX_ADDR",
                     fmt::join(faults, ", "));
}

}  // namespace

void require_a_box(const Settings& settings) {
  struct Latest {
    std::mutex mutex;
    std::string fault;
    Time time;
  };
  static auto* const latest = new Latest;
  const std::lock_guard lock(latest->mutex);
  if (latest->fault.empty() || clock_now() > latest->time + kRememberFailure) {
    latest->fault = probe(settings);
    latest->time = clock_now();
  }
  if (!latest->fault.empty()) throw WorkerError(Status::unreachable, latest->fault);
}

}  // namespace sumbox::nccl
