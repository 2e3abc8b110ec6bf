#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iostream>
#include <memory>
#include <optional>
#include <system_error>

#include "base/setup_error.hpp"
#include "control/admin/admin.hpp"
#include "control/client/client.hpp"
#include "control/client/line_socket.hpp"
#include "report/why/sampler.hpp"

namespace sumbox {
namespace {

// The relay's first line. What comes before it is the login's own output.
constexpr std::string_view kGreeting = "sumboxctl relay 1\n";

// A child process that reads and writes a socket of ours, and ends with this object.
class Child {
 public:
  explicit Child(std::vector<std::string> words) {
    std::array<int, 2> ends{};
    if (!errors_ || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw std::system_error(errno, std::generic_category());
    }
    socket_ = LineSocket(Descriptor(ends[0]));
    const Descriptor its_end(ends[1]);
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, its_end.get(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&streams, its_end.get(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&streams, errors_.get(), STDERR_FILENO);
    const int error = posix_spawn(&id_, arguments[0], &streams, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&streams);
    if (error != 0) throw std::system_error(error, std::generic_category());
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  const LineSocket& socket() const { return socket_; }

  // The last line of its standard error: ssh's warnings and banners come before the cause.
  std::string last_error_line() const {
    constexpr off_t kMostBytes = 1000;
    std::string text(kMostBytes, '\0');
    const off_t start = std::max<off_t>(lseek(errors_.get(), 0, SEEK_CUR) - kMostBytes, 0);
    text.resize(std::max<ssize_t>(pread(errors_.get(), text.data(), text.size(), start), 0));
    text.erase(text.find_last_not_of("\r\n") + 1);
    return text.substr(text.rfind('\n') + 1);
  }

 private:
  Descriptor errors_{memfd_create("errors", MFD_CLOEXEC)};
  LineSocket socket_{Descriptor()};
  pid_t id_ = 0;
};

// One relay serves every request, so that a live `top` logs in once. A failure stands for a
// while, or `top` would log in for every frame until the box is back.
class RelayClient {
 public:
  explicit RelayClient(std::vector<std::string> words) : words_(std::move(words)) {}

  std::string ask(std::string_view request, Duration timeout) {
    const Time now = std::chrono::steady_clock::now();
    if (now < next_login_) throw SetupError(failure_);
    try {
      if (!relay_) relay_.emplace(words_).socket().skip_past(kGreeting, now + timeout);
      return relay_->socket().ask(request, now + timeout);
    } catch (const std::system_error& error) {
      failure_ = cause_of(error.code());
      next_login_ = now + kBetweenLogins;
      relay_.reset();
      throw SetupError(failure_);
    }
  }

 private:
  static constexpr Duration kBetweenLogins = 15s;

  std::string cause_of(std::error_code error) const {
    if (error.value() == EAGAIN) {
      return "no answer came in time; check the host and sumboxd, or raise --timeout";
    }
    const std::string said = relay_ ? relay_->last_error_line() : "";
    return said.empty() ? fmt::format("no relay ran ({}); check --ssh", error.message()) : said;
  }
  std::vector<std::string> words_;
  std::optional<Child> relay_;
  std::string failure_;
  Time next_login_{};
};

// Whether ssh takes it for no option, and no shell at the far end reads anything into it.
bool is_plain_word(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/._-+@:%").find(c) != std::string_view::npos;
  };
  return !word.empty() && word[0] != '-' && std::ranges::all_of(word, is_plain);
}

}  // namespace

AdminClient relay_client(const std::string& host, const std::string& ssh) {
  const size_t colon = host.find(":/");
  if (!is_plain_word(host) || colon == 0) {
    throw UsageError(fmt::format(
        "--host '{}': give HOST or HOST:/SOCKET, in letters, digits and /._-+@:%", host));
  }
  std::vector<std::string> words = {"/bin/sh", "-c", "exec " + ssh + R"( "$@")", "sh"};
  words.insert(words.end(), {host.substr(0, colon), "sumboxctl", "relay"});
  if (colon != std::string::npos) words.insert(words.end(), {"--socket", host.substr(colon + 1)});
  return {host,
          std::bind_front(&RelayClient::ask, std::make_shared<RelayClient>(std::move(words)))};
}

void serve_relay(const AdminClient& box, Duration timeout, void (*print)(std::string_view)) {
  std::array<char, kMaxAdminRequestBytes + 1> request;
  print(kGreeting);
  while (std::cin.getline(request.data(), request.size())) {
    try {
      // The far end knows how long the box will measure, and gives up first.
      print(box.ask(request.data(), Sampler::kLongest + timeout) + '\n');
    } catch (const SetupError& error) {
      throw SetupError(fmt::format("{}: {}", box.name, error.what()));
    }
  }
  if (!std::cin.eof()) {
    throw SetupError(fmt::format("a request may have {} bytes", kMaxAdminRequestBytes));
  }
}

}  // namespace sumbox
