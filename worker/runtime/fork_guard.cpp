#include "worker/runtime/fork_guard.hpp"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <vector>

#include "worker/runtime/error.hpp"

namespace sumbox {
namespace {

struct ForkState {
  std::mutex mutex;
  std::vector<int> sockets;
  std::atomic<uint64_t> generation{0};
};

// Never destroyed: other threads may still use it while the process exits.
ForkState& fork_state() {
  static ForkState* const state = [] {
    pthread_atfork([] { fork_state().mutex.lock(); }, [] { fork_state().mutex.unlock(); },
                   [] {
                     ForkState& inherited = fork_state();
                     for (const int socket : inherited.sockets) close(socket);
                     inherited.sockets.clear();
                     ++inherited.generation;
                     inherited.mutex.unlock();
                   });
    return new ForkState;
  }();
  return *state;
}

}  // namespace

UnforkableSocket::UnforkableSocket() {
  const auto lock = hold_off_fork();
  descriptor_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (descriptor_ < 0) throw_system_error("make a socket");
  fork_state().sockets.push_back(descriptor_);
}

UnforkableSocket::~UnforkableSocket() {
  const auto lock = hold_off_fork();
  std::erase(fork_state().sockets, descriptor_);
  close(descriptor_);
}

uint64_t fork_generation() { return fork_state().generation.load(std::memory_order_relaxed); }

std::unique_lock<std::mutex> hold_off_fork() { return std::unique_lock(fork_state().mutex); }

}  // namespace sumbox
