#include "control/controller.hpp"

#include <doctest/doctest.h>

#include <random>

namespace sumbox {
namespace {

// A controller, and the last thing that it said on each connection.
struct Desk {
  Config config{.max_connections = 4,
                .ports = {{.name = "p0"}},
                .tenants = {{.name = "vision", .token = "secret"}}};
  Controller controller{config, {{{Rate::unlimited(), 64}}, 1, 4096, 1500}, std::mt19937_64(1)};
  Time now = Time(1h);
  ConnectionId last_id = 0;
  std::map<ConnectionId, Message> said;

  void listen() {
    for (const Action& action : controller.take_actions()) {
      if (const auto* send = std::get_if<action::Send>(&action)) {
        for (const ConnectionId id : send->to) said[id] = send->message;
      }
    }
  }
  ConnectionId connect() {
    controller.connected(++last_id, {}, now);
    listen();
    return last_id;
  }
  void send(ConnectionId id, const Message& message) {
    controller.receive(id, message, now);
    listen();
  }
  message::Join join_for(ConnectionId id, uint32_t rank, uint32_t size,
                         const char* token = "secret") {
    return {1,
            "vision",
            "job",
            "",
            rank,
            size,
            "gpu" + std::to_string(id),
            7,
            60000,
            prove_token(token, std::get<message::Challenge>(said.at(id)).nonce, "vision")};
  }
  ConnectionId join(uint32_t rank, uint32_t size, const char* token = "secret") {
    const ConnectionId id = connect();
    send(id, join_for(id, rank, size, token));
    return id;
  }
  bool is_welcome(ConnectionId id) { return std::holds_alternative<message::Welcome>(said.at(id)); }
  bool was_told(ConnectionId id, const char* words) {
    const auto* failure = std::get_if<Failure>(&said.at(id));
    return failure != nullptr && failure->text.find(words) != std::string::npos;
  }
};

TEST_CASE_FIXTURE(Desk, "a proof is good for one challenge, one token and one listed tenant") {
  CHECK(was_told(join(0, 2, "wrong"), "wrong token"));

  const ConnectionId overheard = connect();
  const ConnectionId replayer = connect();
  send(replayer, join_for(overheard, 0, 2));
  CHECK(was_told(replayer, "wrong token"));

  message::Join unlisted = join_for(overheard, 0, 2);
  unlisted.tenant = "default";
  unlisted.proof =
      prove_token("", std::get<message::Challenge>(said.at(overheard)).nonce, "default");
  send(overheard, unlisted);
  CHECK(was_told(overheard, "no such tenant"));
  CHECK(is_welcome(join(0, 2)));
}

TEST_CASE_FIXTURE(Desk, "strangers make room for a rank, and ranks for nobody") {
  for (int i = 0; i < 4; ++i) connect();
  for (uint32_t rank = 0; rank < 4; ++rank) CHECK(is_welcome(join(rank, 5)));
  CHECK(was_told(connect(), "max_connections of 4"));
}

TEST_CASE_FIXTURE(Desk, "a second claim is refused and leaves the first alone") {
  const ConnectionId first = join(0, 2);
  CHECK(was_told(join(0, 2), "process 7 on gpu1 and process 7 on gpu2"));
  CHECK(is_welcome(first));
}

TEST_CASE_FIXTURE(Desk, "a straggler hears why its group failed, but a restart is left alone") {
  const auto join_after_a_death = [&](std::initializer_list<uint32_t> ranks) {
    controller.disconnected(join(0, 3));
    std::vector<ConnectionId> ids;
    for (const uint32_t rank : ranks) ids.push_back(join(rank, 3));
    controller.tick(now += 6s, {});
    listen();
    return ids.front();
  };
  SUBCASE("straggler") { CHECK(was_told(join_after_a_death({2}), "rank 0 (gpu1) died")); }
  SUBCASE("restart") {
    CHECK(std::holds_alternative<message::Heartbeat>(said.at(join_after_a_death({2, 0}))));
  }
}

TEST_CASE_FIXTURE(Desk, "a name is free again once its group has begun to close") {
  const std::array ranks = {join(0, 2), join(1, 2)};
  for (const ConnectionId id : ranks) {
    send(id, message::Rail{.paths = 2, .up = true});
    send(id, message::Ready{1408, 64});
  }
  send(ranks[0], message::Leave{0, 0});
  CHECK(is_welcome(join(0, 2)));
}

TEST_CASE_FIXTURE(Desk, "a rank that makes no sense fails its own group, by name") {
  for (const Message& nonsense :
       std::vector<Message>{message::Ready{1408, 1}, message::Rail{.index = 1, .paths = 1},
                            message::Rail{.paths = 17}, message::Rail{.paths = 0},
                            message::Rail{.paths = 1, .port = 1}, message::Move{}, message::Leave{},
                            message::Closed{}}) {
    const ConnectionId honest = join(0, 2);
    send(join(1, 2), nonsense);
    CHECK(was_told(honest, "rank 1 (gpu"));
  }
}

}  // namespace
}  // namespace sumbox
