// Feeds packets to a lane, to a rank's stream and to a sealer. For the first two, most are
// well-formed ones with a few bytes changed and then sealed, since random bytes would never get
// past the check.
#include "tests/fuzz/input.hpp"
#include "tests/fuzz/paths.hpp"
#include "tests/unit/dataplane/bare_lane.hpp"
#include "worker/core/stream/stream.hpp"

namespace sumbox {
namespace {

Header tampered_header(FuzzInput& input) {
  const uint8_t choice = input.byte();
  Header header =
      bare_header(static_cast<PacketType>(choice & 15), choice >> 4 & 1, input.byte() % 32);
  header.lead = input.byte() % 8;
  for (int changes = choice >> 5; changes > 0; --changes) {
    const size_t place = input.byte() % kHeaderBytes;
    reinterpret_cast<uint8_t*>(&header)[place] = input.byte();
  }
  return header;
}

std::vector<std::byte> some_payload(FuzzInput& input) {
  const uint8_t size = input.byte();
  return {size < 128 ? size : (size - 128) * 16U % 1984, std::byte{input.byte()}};
}

void fuzz_lane(FuzzInput& input) {
  BareLane lane(input.byte() % 2 == 0 ? Rate::unlimited() : Rate{10'000'000});
  uint32_t current = kBareShape.window;
  uint64_t promised = buffers_for(2, kBareShape.window);
  while (!input.empty()) {
    const uint8_t step = input.byte();
    lane.now += (step >> 3) * 100us;
    if (step % 8 == 0) {
      lane.send({peer_of(0), lane.pool.copy_of(input.bytes(input.byte()))});
    } else if (step % 8 == 2) {
      const uint8_t choice = input.byte();
      const uint32_t window = Shape::kMinWindow + choice % 5;
      lane.dataplane.apply(plan::SetWindow{3, window, input.byte() % 32U, choice >= 128});
      lane.advance();
      // As Lending works it out, for a narrower window and for a wider one.
      const uint64_t needed = buffers_for(2, window) + lane.dataplane.traffic(3).overdraft.value();
      promised = window > std::exchange(current, window) ? needed : std::min(promised, needed);
    } else {
      const Header header = tampered_header(input);
      lane.send(
          forge(lane.pool, header, peer_of(step % 8 == 1 ? 9 : header.rank), some_payload(input)));
    }
    ensure(lane.pool.in_use() == lane.dataplane.buffers_held(), "every buffer is accounted for");
    ensure(lane.pool.in_use() <= promised, "a group keeps within its reservation and its loan");
  }
}

void fuzz_stream(FuzzInput& input) {
  static const Sealer box(kBareKey, Sealer::Side::box);
  sim::CheckedPool pool(128, 2048);
  sim::CheckedPool copies(ReplayLog::copies_for(kBareShape.window), kBareShape.chunk_bytes);
  std::vector<io::Request> requests;
  Outbox outbox(16);
  const message::PortOffer port{.mtu = 1500, .multicast = {0xefc00001}};
  const message::Welcome welcome{.lanes = 1, .ports = {port, port}};
  Rails rails(bare_header({}, 0, 0), kBareKey, welcome, paths_to(2, pool), {&requests});
  rails.start(kBareShape.chunk_bytes);
  rails.set_backlog({8});
  ReplayLog log(kBareShape, 0, copies);
  log.replay(0, std::array{1U});
  Stream stream(kBareShape, 0, {.limit = 2}, rails, log, 0);
  std::vector<std::vector<std::byte>> tensors(12, int32_chunk(1));
  for (auto& tensor : tensors) log.post({bare_header({}, 0, 0).chunk, tensor, tensor});

  for (Time now(1h); !input.empty(); now += input.byte() * 100us) {
    stream.transmit(now, outbox);
    outbox.clear();
    Header header = tampered_header(input);
    header.chunk.ordinal += header.sequence + 1;
    Buffer plain = pool.copy_of(some_payload(input));
    const Payload payload = header.type == PacketType::result
                                ? box.encrypt(std::move(plain), header.sequence, header.chunk)
                                : box.authenticate(std::move(plain));
    const Incoming datagram{{}, pool.copy_of(sim::flatten(box.seal(header, {}, payload)))};
    if (rails.open(datagram, header) != Verdict::accepted) continue;
    rails.observe(header, datagram.bytes.size() - kHeaderBytes, now);
    stream.receive(header, datagram.bytes.bytes().subspan(kHeaderBytes), now, now);
    stream.write_results();
    ensure(stream.late_ranks().size() <= 2, "only the group's ranks can be late");
  }
}

// Whatever an outsider does to a sealed packet, it opens only if it ends up as it was.
void fuzz_sealer(FuzzInput& input) {
  static const Sealer box(kBareKey, Sealer::Side::box);
  const Header header = tampered_header(input);
  const std::vector<std::byte> plain = some_payload(input);
  const bool is_from_box = input.byte() % 2 == 0;
  const Sealer& sender = is_from_box ? box : ranks_sealer();
  sim::CheckedPool pool(1, 2048);
  const std::vector<std::byte> sent = sim::flatten(
      sender.seal(header, {},
                  is_from_box && header.type == PacketType::result
                      ? sender.encrypt(pool.copy_of(plain), header.sequence, header.chunk)
                      : sender.authenticate(pool.copy_of(plain))));

  std::vector<std::byte> seen = sent;
  while (!input.empty()) {
    const uint8_t step = input.byte();
    const size_t place = (step % 8 * 256 + input.byte()) % (sent.size() + 32);
    if (step >= 192 || place >= seen.size()) {
      seen.resize(place);
    } else {
      seen[place] ^= std::byte{input.byte()};
    }
  }
  const bool is_intact = seen == sent && header.version == kProtocolVersion;
  Header claimed;
  const bool opens =
      read_header(seen, claimed) == Verdict::accepted &&
      (is_from_box ? ranks_sealer() : box).open(claimed, std::span(seen).subspan(kHeaderBytes));
  ensure(opens == is_intact, "a packet opens if and only if it is the one that was sealed");
  ensure(!opens || std::ranges::equal(std::span(seen).subspan(kHeaderBytes), plain),
         "it opens to what was sealed");
}

}  // namespace
}  // namespace sumbox

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sumbox::FuzzInput input(data, size);
  constexpr std::array kTargets = {sumbox::fuzz_lane, sumbox::fuzz_stream, sumbox::fuzz_sealer};
  kTargets[input.byte() % kTargets.size()](input);
  return 0;
}
