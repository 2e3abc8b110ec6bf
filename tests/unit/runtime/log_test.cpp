#include "worker/runtime/log.hpp"

#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <functional>

#include "net/host/descriptor.hpp"
#include "worker/runtime/repeat_filter.hpp"

namespace sumbox::test {
namespace {

// What a child process prints to stderr. `body` gets the end of that pipe that is read from.
std::string stderr_of(const std::function<void(int)>& body) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    dup2(ends[1], STDERR_FILENO);
    body(ends[0]);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): exiting beside the writer is what is tested
  }
  const Descriptor reader(ends[0]);
  close(ends[1]);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  std::string text(64 * kKiB, '\0');
  text.resize(std::max<ssize_t>(read(reader.get(), text.data(), text.size()), 0));
  return text;
}

}  // namespace

TEST_CASE("warnings just before the exit appear, in order and once each") {
  CHECK(stderr_of([](int) {
          for (const char* text : {"one", "two", "one"}) warn_once(text);
        }) == "sumbox: warning: one\nsumbox: warning: two\n");
}

TEST_CASE("while stderr is full 256 lines wait, and the rest are counted") {
  std::string expected;
  for (int i = 0; i < 256; ++i) expected += "sumbox: " + std::to_string(i) + "\n";
  expected += "sumbox: 744 lines were dropped: stderr was full\n";
  const auto overflow = [&](int reader) {
    std::string filler(fcntl(reader, F_GETPIPE_SZ), 'x');
    if (write(STDERR_FILENO, filler.data(), filler.size()) < 0) _exit(1);
    for (int i = 0; i < 1000; ++i) log_line(std::to_string(i));
    flush_log();
    if (read(reader, filler.data(), filler.size()) < 0) _exit(1);
    for (int waiting = 0; waiting < std::ssize(expected); usleep(1000))
      ioctl(reader, FIONREAD, &waiting);
  };
  CHECK(stderr_of(overflow) == expected);
}

TEST_CASE("a text is let through again a minute after it last was") {
  RepeatFilter filter;
  const Time start{1h};
  CHECK(filter.admit("rank 2 is silent", start));
  CHECK(filter.admit("rank 3 is silent", start + 1s));
  CHECK(!filter.admit("rank 2 is silent", start + 59s));
  CHECK(filter.admit("rank 2 is silent", start + 60s));
  CHECK(!filter.admit("rank 3 is silent", start + 60s));
  CHECK(!filter.admit("rank 2 is silent", start + 61s));
}

TEST_CASE("a flood of different texts makes the filter forget the oldest") {
  RepeatFilter filter;
  for (size_t i = 0; i <= RepeatFilter::kMaxTexts; ++i) CHECK(filter.admit(std::to_string(i), {}));
  CHECK(!filter.admit("1", {}));
  CHECK(filter.admit("0", {}));
}

}  // namespace sumbox::test
