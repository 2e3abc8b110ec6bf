#pragma once

#include <asio/basic_socket_acceptor.hpp>
#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/address.hpp"
#include "control/groups/actions.hpp"

namespace sumbox {

// Serves lines of text on a TCP or unix socket. No client can make it wait.
class LineServer {
 public:
  struct Handlers {
    std::function<void(ConnectionId, Ipv4)> connected = [](ConnectionId, Ipv4) {};
    // A line that is too long arrives empty, and is the connection's last.
    std::function<void(ConnectionId, std::string_view)> line;
    std::function<void(ConnectionId, bool was_reset)> disconnected = [](ConnectionId, bool) {};
    // The one line for a client that there is no descriptor for.
    std::function<std::string()> turn_away = [] { return ""; };
    // A client that has sent its line then stays until hang_up(), however late the answer comes.
    bool takes_one_line = false;
  };

  // Both throw a SetupError, which names the topology's key. A unix socket is for its owner and
  // group, and goes with the server.
  LineServer(asio::io_context& io, std::string_view setting, Endpoint listen, Handlers handlers);
  LineServer(asio::io_context& io, const std::filesystem::path& socket, Handlers handlers);
  ~LineServer();

  void send(ConnectionId id, std::shared_ptr<const std::string> text);
  // Once all has been sent. No handler is called for the connection after this.
  void hang_up(ConnectionId id);
  void stop_listening();

 private:
  using Protocol = asio::generic::stream_protocol;
  class Connection;

  asio::error_code listen_on(const Protocol::endpoint& endpoint);
  void accept();
  void turn_away();

  asio::basic_socket_acceptor<Protocol> acceptor_;
  asio::steady_timer accept_pause_;
  Protocol::socket reserve_{acceptor_.get_executor()};  // holds a descriptor for turn_away()
  std::filesystem::path path_;
  Handlers handlers_;
  std::map<ConnectionId, std::shared_ptr<Connection>> connections_;
  std::deque<std::weak_ptr<Connection>> lingering_;
  ConnectionId last_id_ = 0;
};

}  // namespace sumbox
