#include "control/server/line_server.hpp"

#include <doctest/doctest.h>
#include <unistd.h>

#include <asio/local/stream_protocol.hpp>
#include <asio/read.hpp>
#include <asio/write.hpp>

using namespace sumbox;

TEST_CASE("a client that closes its own half after its line still gets a late answer") {
  // TMPDIR may be too long for a socket.
  const std::string path = "/tmp/sumbox-lines-" + std::to_string(getpid());
  asio::io_context io;
  std::vector<ConnectionId> askers;
  const auto note = [&](ConnectionId id, std::string_view) { askers.push_back(id); };
  LineServer server(io, path, {.line = note, .takes_one_line = true});

  asio::local::stream_protocol::socket client(io);
  client.connect({path});
  asio::write(client, asio::buffer(std::string("top\none too many\n")));
  client.shutdown(asio::socket_base::shutdown_send);
  io.poll();
  REQUIRE(askers.size() == 1);

  server.send(askers[0], std::make_shared<const std::string>("measured\n"));
  server.hang_up(askers[0]);
  io.poll();
  std::string answer;
  asio::error_code end;
  asio::read(client, asio::dynamic_buffer(answer), end);
  CHECK(answer == "measured\n");
}
