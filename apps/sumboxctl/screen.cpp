#include "apps/sumboxctl/screen.hpp"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <tuple>

#include "apps/sumboxctl/command.hpp"

namespace sumbox {
namespace {

// The alternate screen, with no cursor and no wrapping of lines.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeave = "\x1b[?7h\x1b[?25h\x1b[?1049l";
constexpr std::array kLeavingSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};

termios usual_modes;

// Signal handlers call these two, so they make only system calls.
void enter_screen() {
  termios modes = usual_modes;
  modes.c_lflag &= ~ECHO;
  modes.c_cc[VQUIT] = 'q';  // so the key works at once, whatever the program waits for
  tcsetattr(STDOUT_FILENO, TCSANOW, &modes);
  std::ignore = write(STDOUT_FILENO, kEnter.data(), kEnter.size());
}

void leave_screen() {
  std::ignore = write(STDOUT_FILENO, kLeave.data(), kLeave.size());
  tcsetattr(STDOUT_FILENO, TCSAFLUSH, &usual_modes);
}

void leave_on_signal(int number) {
  leave_screen();
  if (number != SIGTSTP) _exit(0);
  raise(SIGSTOP);
  enter_screen();
}

}  // namespace

bool Screen::is_available() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) == 1 && kind != nullptr && std::string_view(kind) != "dumb";
}

Screen::Screen() {
  tcgetattr(STDOUT_FILENO, &usual_modes);
  for (const int number : kLeavingSignals) std::signal(number, leave_on_signal);
  enter_screen();
}

Screen::~Screen() {
  for (const int number : kLeavingSignals) std::signal(number, SIG_DFL);
  leave_screen();
}

size_t Screen::lines() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? size.ws_row : 24;
}

void Screen::draw(std::string_view text) {
  std::string frame = "\x1b[H";
  for (size_t room = lines(); room > 0 && !text.empty(); --room) {
    const size_t end = text.find('\n');
    frame.append("\x1b[K").append(text.substr(0, end));
    text.remove_prefix(std::min(end, text.size() - 1) + 1);
    if (room > 1) frame += text.empty() ? "\n\x1b[J" : "\n";
  }
  print_out(frame);
}

}  // namespace sumbox
