// The floor for an all-reduce over kernel UDP: a box and a rank that make sumbox's passes over the
// bytes, and do nothing else. They have no control, pacing or recovery, and make one blocking call
// for each run of chunks. `scripts/compare --systems sketch` starts them.
//
//   benchmark_sketch box BOX RANKS MTU RUNS_IN_FLIGHT
//   benchmark_sketch rank BOX RANKS MTU RUNS_IN_FLIGHT ADDRESS RANK BYTES,WARMUPS,ITERATIONS...
//
// For scripts/rank-cost and scripts/core-cost, it also prints the seconds that the passes alone
// take for each byte, with no kernel:
//
//   benchmark_sketch rank-passes|box-passes CHUNK_BYTES
#include <fmt/core.h>
#include <netinet/udp.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <sstream>
#include <thread>

#include "net/host/socket.hpp"
#include "numeric/fold.hpp"
#include "protocol/sealer.hpp"

namespace sumbox {
namespace {

constexpr uint16_t kUdpPort = 7500;
constexpr Endpoint kListeners{{0xefc00001}, kUdpPort + 1};

void require(bool holds, const char* complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

// Consecutive datagrams, as GSO takes them and GRO gives them.
struct alignas(kBufferAlignment) Run {
  std::array<std::byte, 64 * kKiB> bytes;
  size_t size = 0;
};

class Link {
 public:
  Link(Ipv4 own, Endpoint local, uint32_t mtu)
      : socket_(::socket(AF_INET, SOCK_DGRAM, 0)), chunk_bytes_(chunk_bytes_for(mtu)) {
    const in_addr interface = to_sockaddr({own}).sin_addr;
    enlarge_buffers(socket_.get());
    set_option(socket_.get(), SOL_UDP, UDP_GRO, 1);
    set_option(socket_.get(), SOL_UDP, UDP_SEGMENT, static_cast<int>(step()));
    set_option(socket_.get(), IPPROTO_IP, IP_MULTICAST_IF, interface);
    require(try_bind(socket_, local), "cannot bind");
    if (!local.address.is_multicast()) return;
    set_option(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, timeval{.tv_sec = 20});
    set_option(socket_.get(), IPPROTO_IP, IP_ADD_MEMBERSHIP,
               ip_mreq{to_sockaddr(local).sin_addr, interface});
  }

  size_t chunk_bytes() const { return chunk_bytes_; }
  size_t step() const { return kHeaderBytes + chunk_bytes_; }
  size_t run_bytes() const { return datagrams_in_a_send(step()) * chunk_bytes_; }
  std::span<std::byte> payload(Run& run, size_t at) const {
    return std::span(run.bytes).subspan(at, std::min(step(), run.size - at)).subspan(kHeaderBytes);
  }

  void send(const Run& run, Endpoint to) const {
    const sockaddr_in address = to_sockaddr(to);
    require(sendto(socket_.get(), run.bytes.data(), run.size, 0,
                   reinterpret_cast<const sockaddr*>(&address), sizeof address) > 0,
            "cannot send");
  }
  void receive(Run& run) const {
    const ssize_t size = recv(socket_.get(), run.bytes.data(), run.bytes.size(), 0);
    require(size > 0, "a packet was lost, and the sketch cannot recover");
    run.size = size;
  }

 private:
  Descriptor socket_;
  size_t chunk_bytes_;
};

// The work of a Sealer, on bytes that stay where they are.
class Seals {
 public:
  void seal(Header header, std::span<std::byte> payload) const {
    header.check = check(header, header.type == PacketType::result
                                     ? cipher_.encrypt(nonce(header), {}, payload)
                                     : cipher_.encrypt({}, payload, {}));
    std::memcpy(payload.data() - kHeaderBytes, &header, kHeaderBytes);
  }
  Header open(std::span<std::byte> payload) const {
    Header header;
    read_header({payload.data() - kHeaderBytes, kHeaderBytes}, header);
    require(header.check == check(header, header.type == PacketType::result
                                              ? cipher_.decrypt(nonce(header), {}, payload)
                                              : cipher_.encrypt({}, payload, {})),
            "a packet is damaged");
    return header;
  }

 private:
  static AesGcm::Nonce nonce(const Header& header) {
    return {1, static_cast<uint32_t>(header.sequence), header.counter};
  }
  static uint64_t check(const Header& header, const AesGcm::Tag& tag) {
    return keyed_hash({}, std::array<uint64_t, 10>{header.sequence, tag[0], tag[1]});
  }

  AesGcm cipher_{{1, 2}};
};

[[noreturn]] void run_box(const Link& link, uint32_t ranks, size_t in_flight) {
  const Seals seals;
  std::vector<std::vector<std::unique_ptr<Run>>> slots(in_flight);
  for (auto& slot : slots) slot.resize(ranks);
  std::vector<std::unique_ptr<Run>> spare;  // the latest is the warmest
  std::vector<const std::byte*> inputs(ranks);
  const auto result = std::make_unique<Run>();
  fmt::print(stderr, "ready\n");
  while (true) {
    if (spare.empty()) spare.push_back(std::make_unique<Run>());
    Run& run = *spare.back();
    link.receive(run);
    Header header;
    for (size_t at = 0; at < run.size; at += link.step())
      header = seals.open(link.payload(run, at));
    auto& slot = slots[header.sequence % in_flight];
    require(!slot.at(header.rank), "a run came in pieces: the sketch needs the links' offloads");
    slot[header.rank] = std::move(spare.back());
    spare.pop_back();
    if (std::count(slot.begin(), slot.end(), nullptr) > 0) continue;

    result->size = run.size;
    header.type = PacketType::result;
    header.counter = 0;
    for (size_t at = 0; at < run.size; at += link.step(), ++header.counter) {
      for (uint32_t rank = 0; rank < ranks; ++rank)
        inputs[rank] = link.payload(*slot[rank], at).data();
      const std::span<std::byte> sum = link.payload(*result, at);
      fold({{}, inputs.data(), ranks, sum.data(), sum.size() / sizeof(float)});
      seals.seal(header, sum);
    }
    link.send(*result, kListeners);
    for (std::unique_ptr<Run>& input : slot) spare.push_back(std::move(input));
  }
}

class Rank {
 public:
  Rank(const Link& link, Endpoint box, uint16_t rank, size_t in_flight)
      : link_(link), box_(box), rank_(rank), has_result_(in_flight), copies_(2 * in_flight) {}

  void all_reduce(std::span<float> values) {
    const std::span<std::byte> tensor = std::as_writable_bytes(values);
    const uint64_t first = sent_;
    const auto rest_from = [&](uint64_t run) {
      return tensor.subspan(std::min((run - first) * link_.run_bytes(), tensor.size()));
    };
    for (uint64_t missing = first; !rest_from(missing).empty();) {
      for (; !rest_from(sent_).empty() && sent_ < missing + has_result_.size(); ++sent_)
        send(rest_from(sent_));
      link_.receive(*result_);
      for (size_t at = 0; at < result_->size; at += link_.step()) {
        const std::span<std::byte> payload = link_.payload(*result_, at);
        const Header header = seals_.open(payload);
        std::memcpy(&rest_from(header.sequence)[header.counter * link_.chunk_bytes()],
                    payload.data(), payload.size());
        has_result_[header.sequence % has_result_.size()] = true;
      }
      // Runs that cross the switch on different CPUs can overtake each other.
      for (; has_result_[missing % has_result_.size()]; ++missing)
        has_result_[missing % has_result_.size()] = false;
    }
  }

 private:
  void send(std::span<const std::byte> unsent) {
    Run& run = copies_[sent_ % copies_.size()];  // what a replay would need
    Header header;
    header.rank = rank_;
    header.sequence = sent_;
    const size_t bytes = std::min(unsent.size(), link_.run_bytes());
    run.size = bytes + (bytes + link_.chunk_bytes() - 1) / link_.chunk_bytes() * kHeaderBytes;
    for (size_t at = 0; at < run.size; at += link_.step()) {
      const std::span<std::byte> payload = link_.payload(run, at);
      std::memcpy(payload.data(), unsent.data(), payload.size());
      seals_.seal(header, payload);
      unsent = unsent.subspan(payload.size());
    }
    link_.send(run, box_);
  }

  const Link& link_;
  Endpoint box_;
  uint16_t rank_;
  std::vector<bool> has_result_;  // for each run in flight
  Seals seals_;
  std::vector<Run> copies_;
  std::unique_ptr<Run> result_ = std::make_unique<Run>();
  uint64_t sent_ = 0;
};

// Each iteration's time, as the mean over the ranks, sorted.
std::vector<float> time_case(Rank& own, uint32_t rank, uint32_t ranks, const std::string& text) {
  size_t bytes = 0;
  int warmups = 0;
  int iterations = 0;
  char comma = 0;
  std::istringstream(text) >> bytes >> comma >> warmups >> comma >> iterations;
  require(bytes >= sizeof(float) && iterations > 0, "a case is BYTES,WARMUPS,ITERATIONS");

  std::vector<float> tensor(bytes / sizeof(float));
  for (size_t i = 0; i < tensor.size(); ++i) tensor[i] = static_cast<float>(i % 251 + rank);
  own.all_reduce(tensor);
  for (size_t i = 0; i < tensor.size(); ++i) {
    const size_t sum = i % 251 * ranks + ranks * (ranks - 1) / 2;
    require(tensor[i] == static_cast<float>(sum), "the sum is wrong");
  }
  std::vector<float> times;
  for (int i = -warmups; i < iterations; ++i) {
    const Time start = std::chrono::steady_clock::now();
    own.all_reduce(tensor);
    if (i >= 0) times.push_back(1e6 * seconds(std::chrono::steady_clock::now() - start) / ranks);
  }
  own.all_reduce(times);
  std::ranges::sort(times);
  return times;
}

// Datagrams in memory, as in a driver's ring, which a copy takes them into or out of.
class Frames {
 public:
  Frames(size_t count, size_t chunk_bytes)
      : step_(kHeaderBytes + chunk_bytes), bytes_(count * step_ + kBufferAlignment) {}

  std::byte* datagram(size_t number) {
    const size_t to_align = -reinterpret_cast<uintptr_t>(bytes_.data()) % kBufferAlignment;
    return &bytes_[to_align + number * step_ % (bytes_.size() - kBufferAlignment)];
  }
  std::span<std::byte> payload(size_t number) {
    return {datagram(number) + kHeaderBytes, step_ - kHeaderBytes};
  }
  void copy_from(Frames& other, size_t number) {
    std::memcpy(datagram(number), other.datagram(number), step_);
  }

 private:
  size_t step_;
  std::vector<std::byte> bytes_;
};

constexpr size_t kPassesBytes = 256 * kMiB;
constexpr size_t kRingFrames = 1024;

Frames sealed_ring(const Seals& seals, PacketType type, size_t chunk_bytes) {
  Frames ring(kRingFrames, chunk_bytes);
  Header header;
  header.type = type;
  for (size_t i = 0; i < kRingFrames; ++i) seals.seal(header, ring.payload(i));
  return ring;
}

double seconds_of_rank_passes(size_t chunk_bytes) {
  const Seals seals;
  std::vector<std::byte> tensor(kPassesBytes, std::byte{1});
  Frames copies(kMiB / chunk_bytes, chunk_bytes);
  Frames ring_out(kRingFrames, chunk_bytes);
  Frames ring_in = sealed_ring(seals, PacketType::result, chunk_bytes);
  Frames result(1, chunk_bytes);
  const Time start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < kPassesBytes / chunk_bytes; ++i) {
    std::memcpy(copies.payload(i).data(), &tensor[i * chunk_bytes], chunk_bytes);
    seals.seal(Header(), copies.payload(i));
    ring_out.copy_from(copies, i);
    result.copy_from(ring_in, i);
    seals.open(result.payload(i));
    std::memcpy(&tensor[i * chunk_bytes], result.payload(i).data(), chunk_bytes);
  }
  return seconds(std::chrono::steady_clock::now() - start) / kPassesBytes;
}

double seconds_of_box_passes(size_t chunk_bytes) {
  constexpr uint32_t kRanks = 8;
  const Seals seals;
  Frames ring_in = sealed_ring(seals, PacketType::contribution, chunk_bytes);
  Frames received(kRanks, chunk_bytes);
  Frames result(1, chunk_bytes);
  Frames ring_out(kRingFrames, chunk_bytes);
  std::array<const std::byte*, kRanks> inputs{};
  for (size_t rank = 0; rank < kRanks; ++rank) inputs[rank] = received.payload(rank).data();
  Header header;
  header.type = PacketType::result;
  const Time start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < kPassesBytes / chunk_bytes; ++i) {
    received.copy_from(ring_in, i);
    seals.open(received.payload(i));
    if ((i + 1) % kRanks > 0) continue;
    fold({{}, inputs.data(), kRanks, result.payload(0).data(), chunk_bytes / sizeof(float)});
    seals.seal(header, result.payload(0));
    ring_out.copy_from(result, i / kRanks);
  }
  return seconds(std::chrono::steady_clock::now() - start) / kPassesBytes;
}

void run(const std::vector<std::string>& words) {
  if (words.at(1).ends_with("passes")) {
    const auto time = words[1] == "box-passes" ? seconds_of_box_passes : seconds_of_rank_passes;
    return fmt::print("{}\n", time(std::stoul(words.at(2))));
  }
  const Endpoint box{parse_ipv4(words.at(2)).value(), kUdpPort};
  const uint32_t ranks = std::stoul(words.at(3));
  const uint32_t mtu = std::stoul(words.at(4));
  const size_t in_flight = std::stoul(words.at(5));
  if (words[1] == "box") run_box(Link(box.address, box, mtu), ranks, in_flight);

  const Link link(parse_ipv4(words.at(6)).value(), kListeners, mtu);
  std::this_thread::sleep_for(200ms);  // until the switch has heard that it listens
  const auto rank = static_cast<uint16_t>(std::stoul(words.at(7)));
  Rank own(link, box, rank, in_flight);
  for (const std::string& text : std::span(words).subspan(8)) {
    const std::vector<float> times = time_case(own, rank, ranks, text);
    const size_t count = times.size();
    if (rank > 0) continue;
    fmt::print("{} {} {}\n", (times[(count - 1) / 2] + times[count / 2]) / 2,
               times[(count * 99 + 99) / 100 - 1],
               std::accumulate(times.begin(), times.end(), 0.0) / count);
  }
}

}  // namespace
}  // namespace sumbox

int main(int count, char** arguments) {
  try {
    sumbox::run({arguments, arguments + count});
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
