// Each line of the input goes to the controller, on the connection that its first byte picks, and
// to a rank's session as if from the box.
#include <random>

#include "control/admin/admin.hpp"
#include "control/groups/controller.hpp"
#include "tests/fuzz/paths.hpp"
#include "worker/core/session/session.hpp"

namespace sumbox {
namespace {

constexpr SessionKey kFuzzKey{{1, 2}, {3, 4}, {5, 6}};

// Opens its paths and confirms every probe, so that the session gets as far as a start.
void serve(Session& session, std::vector<io::Request>& requests, sim::CheckedPool& pool, Time now) {
  static const Sealer box(kFuzzKey, Sealer::Side::box);
  session.on_timer(now);
  for (int round = 0; round < 7; ++round) {
    for (const io::Request& request : std::exchange(requests, {})) {
      const auto* for_link = std::get_if<io::LinkRequest>(&request);
      if (for_link == nullptr) continue;
      if (const auto* open = std::get_if<io::OpenPaths>(&for_link->what))
        session.on_event(paths_to(open->ports.size(), pool), now);
      if (std::holds_alternative<io::CountBacklog>(for_link->what))
        session.on_event(io::Backlog{8}, now);
    }
    Outbox outbox(64);
    session.transmit(now, outbox);
    for (Outgoing& probe : outbox.pending()) {
      Header header;
      read_header(sim::flatten(probe), header);
      header.type = PacketType::probe_reply;
      header.flags = flag::kConfirmed;
      const auto bytes =
          sim::flatten(box.seal(header, {}, box.authenticate(std::move(probe.payload))));
      const Incoming reply{probe.to, pool.copy_of(bytes), now};
      session.on_datagrams({&reply, 1}, now);
    }
  }
}

void retire_ended_groups(Controller& controller) {
  for (const Action& action : controller.take_actions()) {
    const auto* plan = std::get_if<Plan>(&action);
    if (const auto* retire = std::get_if<plan::Retire>(plan))
      controller.receive(event::Retired{retire->group});
    if (const auto* start = std::get_if<plan::Start>(plan))
      ensure(start->shape.is_valid(), "the lanes can use a group's shape");
  }
}

void fuzz_lines(std::string_view text) {
  const Config config{.require_token = false, .max_connections = 3, .ports = {{.name = "p0"}}};
  Controller controller(config, {{{Rate{1'000'000}, 64}}, 2, 4096, 1500}, std::mt19937_64(1));
  const UsageOf no_usage = [](GroupId) { return GroupUsage(); };
  Time now(1h);
  sim::CheckedPool pool(128, kMaxMtu);
  std::vector<io::Request> requests;
  Session session({.join = {.size = 2}, .token = "token", .box = "box"}, 1h, {&requests}, now);
  std::array<ConnectionId, 4> connections{};
  ConnectionId last_id = 0;
  std::string nonce;

  while (!text.empty()) {
    const auto step = static_cast<uint8_t>(text[0]);
    const std::string_view line = text.substr(1, text.find('\n', 1) - 1);
    text.remove_prefix(std::min(line.size() + 2, text.size()));
    std::optional<Message> message = decode(line);
    ensure(!message || decode(encode(*message)) == message, "a message survives a round trip");

    ConnectionId& id = connections[step % 4];
    if ((step & 4) != 0) controller.disconnected(std::exchange(id, 0), (step & 8) != 0);
    if (id == 0) controller.connected(id = ++last_id, {}, now);
    if ((step & 8) != 0) {
      controller.receive(Note{1, 0, std::string(line)});
    } else {
      controller.receive(id, message, now);
    }
    // The highest step is long enough to look like a pause of the box.
    controller.tick(now += (step >> 6) * 900ms, [](GroupId) { return Traffic(); });
    retire_ended_groups(controller);
    answer_admin_request(line, [&] { return controller.report(now, no_usage); });
    // No fuzzer would hit on a key that unwraps, or on a right check.
    if (const auto* challenge = std::get_if<message::Challenge>(message ? &*message : nullptr))
      nonce = challenge->nonce;
    if (auto* welcome = std::get_if<message::Welcome>(message ? &*message : nullptr);
        welcome && welcome->key.empty())
      welcome->key = wrap_key(kFuzzKey, "token", nonce, {.version = kProtocolVersion, .size = 2});
    if (auto* start = std::get_if<message::Start>(message ? &*message : nullptr))
      start->check ^= check_of(*start, kFuzzKey);
    if (message) session.on_event(*message, now);
    serve(session, requests, pool, now);
  }
  for (const ConnectionId id : connections) controller.disconnected(id);
  retire_ended_groups(controller);
  ensure(controller.report(now, no_usage).status.memory_reserved_bytes == 0,
         "all memory comes back");
}

}  // namespace
}  // namespace sumbox

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sumbox::fuzz_lines({reinterpret_cast<const char*>(data), size});
  return 0;
}
