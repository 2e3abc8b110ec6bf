#include "control/server/systemd.hpp"

#include <spdlog/pattern_formatter.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <syslog.h>

#include <charconv>
#include <cstdlib>
#include <utility>

#include "base/text.hpp"
#include "net/host/socket.hpp"

namespace sumbox::systemd {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// It never waits, since a supervisor that is behind must not hold up the jobs.
bool send_to(std::string_view path, std::string_view state) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() > sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return false;
  }
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';  // an abstract name
  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return sender &&
         sendto(sender.get(), state.data(), state.size(), 0, reinterpret_cast<sockaddr*>(&address),
                offsetof(sockaddr_un, sun_path) + path.size()) >= 0;
}

// The variable is inherited, so it counts only if it names this very stream.
bool logs_to_journal() {
  struct stat stream {};
  return fstat(STDERR_FILENO, &stream) == 0 &&
         variable("JOURNAL_STREAM") == fmt::format("{}:{}", stream.st_dev, stream.st_ino);
}

class SyslogLevel final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    int level = message.level == spdlog::level::warn ? LOG_WARNING : LOG_INFO;
    if (message.level >= spdlog::level::err) level = LOG_ERR;
    line.push_back(static_cast<char>('0' + level));
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<SyslogLevel>();
  }
};

}  // namespace

void notify(std::string_view state) {
  static bool has_warned = false;
  const std::string_view path = variable("NOTIFY_SOCKET");
  if (path.empty() || send_to(path, state) || std::exchange(has_warned, true)) return;
  const std::string cause = errno_text();
  spdlog::warn("cannot write to NOTIFY_SOCKET {} ({}): unset it, unless systemd runs this box",
               printable(path), cause);
}

Reloading::Reloading() {
  const Duration monotonic = std::chrono::steady_clock::now().time_since_epoch();
  notify(fmt::format("RELOADING=1\nMONOTONIC_USEC={}", monotonic / 1us));
}

Reloading::~Reloading() { notify("READY=1"); }

std::optional<Duration> watchdog_timeout() {
  constexpr Duration kLongest = 1h;  // more pings than were asked for do no harm
  const std::string_view watched = variable("WATCHDOG_PID");
  if (!watched.empty() && watched != std::to_string(getpid())) return std::nullopt;
  const std::string_view text = variable("WATCHDOG_USEC");
  uint64_t microseconds = 0;
  const char* end = std::from_chars(text.begin(), text.end(), microseconds).ptr;
  if (end != text.end() || microseconds == 0) return std::nullopt;
  return std::min<uint64_t>(microseconds, kLongest / 1us) * 1us;
}

void shape_log() {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<SyslogLevel>('*').set_pattern(
      logs_to_journal() ? "<%*>%v" : "%Y-%m-%d %H:%M:%S.%e %l: %v");
  spdlog::set_formatter(std::move(formatter));
}

}  // namespace sumbox::systemd
