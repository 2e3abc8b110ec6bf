#include "worker/runtime/dpdk_module.hpp"

#include <pthread.h>

#include <map>

#include "base/setup_error.hpp"
#include "net/dpdk/worker_nic.hpp"
#include "worker/runtime/signals_blocked.hpp"

namespace sumbox {
namespace {

// The port code speaks to a box's operator, whose other drivers a worker does not have.
std::string for_a_worker(const std::string& message) {
  return message.substr(0, message.find(", or use `driver: "));
}

class OpenNics {
 public:
  // Never destroyed: other threads may still use the NICs while the process exits.
  static OpenNics& instance() {
    static OpenNics* const nics = [] {
      pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                     [] { instance().enter_child(); });
      return new OpenNics;
    }();
    return *nics;
  }

  ListedNics open(std::span<const PortSettings> wanted) {
    const std::lock_guard lock(mutex_);
    const SignalsBlocked inherited_by_new_threads;
    ListedNics result;
    const auto attempt = [&](const PortSettings& settings, auto step) {
      try {
        step();
      } catch (const SetupError& error) {
        result.faults.push_back(settings.name + ": " + for_a_worker(error.what()));
      }
    };
    // DPDK starts once, and only if it can find every PCI device that it is told of.
    std::vector<PortSettings> sound;
    for (const PortSettings& settings : wanted) {
      attempt(settings, [&] {
        check(settings);
        sound.push_back(settings);
      });
    }
    for (const PortSettings& settings : sound) {
      attempt(settings, [&] { result.working.push_back(connected(settings, sound)); });
    }
    return result;
  }

 private:
  struct Entry {
    PortSettings settings;
    std::shared_ptr<dpdk::WorkerNic> nic;
  };

  void check(const PortSettings& settings) {
    if (is_forked_) {
      throw SetupError(
          "this process was forked from one that runs DPDK: start it with exec or spawn, or fork "
          "before the first join");
    }
    const auto found = by_name_.find(settings.name);
    if (found == by_name_.end()) return dpdk::WorkerNic::check(settings);
    const auto link_of = [](const PortSettings& s) {
      return std::tie(s.address, s.mtu, s.gateway, s.vlan);
    };
    if (link_of(found->second.settings) != link_of(settings)) {
      throw SetupError("this process has it open with other settings: give every group the same");
    }
  }

  std::shared_ptr<Nic> connected(const PortSettings& settings, std::span<const PortSettings> all) {
    has_started_ = true;
    if (!by_name_.contains(settings.name)) {
      by_name_.emplace(settings.name,
                       Entry{settings, std::make_shared<dpdk::WorkerNic>(settings, all)});
    }
    const std::shared_ptr<dpdk::WorkerNic>& nic = by_name_.at(settings.name).nic;
    nic->connect();
    return nic;
  }

  void enter_child() {
    // A grandchild's descriptors of the same numbers are its own.
    if (!std::exchange(is_forked_, has_started_)) {
      for (auto& [name, entry] : by_name_) entry.nic->close_in_child();
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::map<std::string, Entry> by_name_;
  bool has_started_ = false;
  bool is_forked_ = false;  // since DPDK started, whose threads a child does not have
};

}  // namespace
}  // namespace sumbox

extern "C" [[gnu::visibility("default")]] const sumbox::DpdkModule sumbox_dpdk_module{
    SUMBOX_VERSION_TEXT, [](std::span<const sumbox::PortSettings> wanted) {
      return sumbox::OpenNics::instance().open(wanted);
    }};
