#include "control/client/client.hpp"

#include <cerrno>
#include <future>
#include <system_error>

#include "base/setup_error.hpp"
#include "control/client/line_socket.hpp"

namespace sumbox {
namespace {

std::string advice_for(int error) {
  switch (error) {
    case ENOENT:
      return "there is no such socket; start sumboxd, or give its control.admin_socket with "
             "--socket";
    case ENAMETOOLONG:
      return "the path is too long for a socket; give it relative to a nearer folder";
    case ECONNREFUSED:
      return "nothing listens there; start sumboxd, or give its control.admin_socket with --socket";
    case EACCES:
    case EPERM:
      return "permission denied; run as the user who runs sumboxd, or join the socket's group";
    case EAGAIN:
      return "the box did not answer in time; see whether sumboxd is stopped, or raise --timeout";
    case EPIPE:
    case ECONNRESET:
      return "the box hung up before it had answered; see sumboxd's log";
    case EMSGSIZE:
      return "the answer passes " + size_to_string(LineSocket::kMaxLineBytes) + "; check --socket";
    default:
      return std::generic_category().message(error) + "; check --socket";
  }
}

std::string ask_socket(const std::string& path, std::string_view request, Duration timeout) {
  const Time deadline = std::chrono::steady_clock::now() + timeout;
  try {
    return LineSocket::connect(path, deadline).ask(request, deadline);
  } catch (const std::system_error& error) {
    throw SetupError(advice_for(error.code().value()));
  }
}

}  // namespace

AdminClient socket_client(const std::string& path) {
  return {path, std::bind_front(ask_socket, path)};
}

std::vector<Reply> talk_to_each(const AdminClients& boxes,
                                const std::function<std::string(const AdminClient&)>& talk) {
  std::vector<std::future<std::string>> lines;
  for (const AdminClient& box : boxes) lines.push_back(std::async(std::launch::async, talk, box));
  std::vector<Reply> replies(boxes.size());
  for (size_t index = 0; index < boxes.size(); ++index) {
    replies[index].box = boxes[index].name;
    try {
      replies[index].line = lines[index].get();
    } catch (const SetupError& error) {
      replies[index].why_silent = error.what();
    }
  }
  return replies;
}

}  // namespace sumbox
