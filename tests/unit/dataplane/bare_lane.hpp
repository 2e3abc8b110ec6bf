// A lane with one started group, fed by hand with packets that no honest rank would send.
#pragma once

#include "dataplane/lane/dataplane.hpp"
#include "gpu_reduce/cpu/cpu_engine.hpp"
#include "tests/sim/checked_pool.hpp"

namespace sumbox {

inline constexpr Shape kBareShape{
    .ranks = 2, .chunk_bytes = 1024, .window = 8, .lanes = 1, .run = 1};

inline constexpr SessionKey kBareKey{{3, 4}, {5, 6}, {7, 8}};

inline const Sealer& ranks_sealer() {
  static const Sealer sealer(kBareKey, Sealer::Side::rank);
  return sealer;
}

inline plan::Open bare_group() {
  return {.group = 3,
          .epoch = 77,
          .secret = {1, 2},
          .key = kBareKey,
          .cookies = {100, 101},
          .multicast = {{{0xefc00001}, 7400}}};
}

inline Peer peer_of(uint16_t rank) { return {{{0xc6120001U + rank}, 40000}}; }

// Of one chunk of 256 int32.
inline Header bare_header(PacketType type, uint16_t rank, uint64_t sequence) {
  Header header;
  header.type = type;
  header.group = 3;
  header.epoch = 77;
  header.rank = rank;
  header.cookie = 100 + rank;
  header.counter = header.sequence = sequence;
  header.chunk.count = 256;
  header.chunk.input = header.chunk.output = Type::int32;
  return header;
}

inline Incoming forge(BufferPool& pool, const Header& header, const Peer& from,
                      std::span<const std::byte> payload = {}) {
  Buffer bytes = pool.allocate();
  bytes.truncate(kHeaderBytes + payload.size());
  std::ranges::copy(payload, bytes.data() + kHeaderBytes);
  const Outgoing sealed = ranks_sealer().seal(header, {}, {{}, ranks_sealer().tag_of(payload)});
  std::ranges::copy(sealed.header, bytes.data());
  return {from, std::move(bytes)};
}

struct Reply {
  Header header;
  Peer to;
  std::vector<std::byte> payload;
};

inline Reply read_reply(const Outgoing& datagram) {
  const std::vector<std::byte> bytes = sim::flatten(datagram);
  Reply reply{.to = datagram.to, .payload = {bytes.begin() + kHeaderBytes, bytes.end()}};
  ensure(read_header(bytes, reply.header) == Verdict::accepted &&
             ranks_sealer().open(reply.header, reply.payload),
         "the box seals what it sends");
  return reply;
}

class BareLane {
 public:
  explicit BareLane(Rate rate = Rate::unlimited(),
                    std::unique_ptr<Engine> engine = std::make_unique<CpuEngine>())
      : engines{std::move(engine)} {
    dataplane.apply(bare_group());
    for (uint16_t rank = 0; rank < 2; ++rank) {
      const uint64_t token = send(bare_header(PacketType::probe, rank, 0)).at(0).header.sequence;
      send(bare_header(PacketType::probe, rank, token));
    }
    dataplane.apply(plan::Start{3, kBareShape, {.rate = rate, .max_in_flight = 2}, {2, 1}});
    dataplane.apply(plan::SetWindow{3, kBareShape.window});
  }

  std::vector<Reply> send(const Header& header, std::span<const std::byte> payload = {}) {
    return send(forge(pool, header, peer_of(header.rank), payload));
  }
  std::vector<Reply> send(Incoming datagram) {
    dataplane.lane(0).receive(0, std::move(datagram), now);
    return advance();
  }
  std::vector<Reply> advance() {
    Lane& lane = dataplane.lane(0);
    lane.advance(now);
    std::vector<Reply> replies;
    for (const Outgoing& reply : lane.outbox(0).pending()) replies.push_back(read_reply(reply));
    lane.outbox(0).clear();
    return replies;
  }

  Time now = Time(1h);
  sim::CheckedPool pool{buffers_for(2, 8) + Lane::spare_buffers(1), 2048};
  std::array<std::unique_ptr<Engine>, 1> engines;
  Dataplane dataplane{engines, 1, pool};
};

inline std::vector<std::byte> int32_chunk(int32_t value) {
  const std::vector<int32_t> values(256, value);
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

}  // namespace sumbox
