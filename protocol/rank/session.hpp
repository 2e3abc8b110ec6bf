// One rank's membership of one group, from the box's challenge to close.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "protocol/rank/lifeline.hpp"
#include "protocol/rank/prober.hpp"
#include "protocol/rank/stream.hpp"

namespace sumbox {

// Messages, datagrams and the time come in as arguments; after any of them, call poll() and send
// what it and take_messages() give.
class Session {
 public:
  enum class Phase : uint8_t {
    greeting,
    joining,
    probing,
    gathering,
    running,
    leaving,
    closed,
    failed
  };

  struct Datagram {
    std::span<const std::byte> bytes;
    Ipv4 from;
    Time arrived;  // at the host, which may take long to schedule this rank
  };

  // `join` lacks only its version and proof. `box` is the box's address, for error messages.
  Session(message::Join join, std::string token, std::string box, Host& host, Time now);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  void receive(const Message& message, Time now);
  void receive(const Datagram& datagram, Time now);
  void disconnected();

  void poll(Time now, Outbox& outbox);
  Time deadline() const;
  std::vector<Message> take_messages() { return std::exchange(messages_, {}); }

  // These two are for the running phase.
  Ticket post(const Request& request) { return stream_->post(request); }
  void leave();
  // Fails the group for every rank. The text follows this rank's name: "rank 2 (gpu03) TEXT".
  void abort(Status status, const std::string& text);

  Phase phase() const { return phase_; }
  bool has_started() const { return stream_.has_value(); }
  bool has_ended() const { return phase_ >= Phase::closed; }
  const Failure& failure() const { return failure_; }
  // "waiting for rank 2 (gpu03)"
  std::string describe_wait() const;

  // These are there once it has started. After a failure no buffer is touched.
  const Stream& stream() const { return *stream_; }
  bool gets_multicast() { return rails_->multicast().is_served(); }
  std::span<const Rail> rails() { return rails_->all(); }
  uint64_t rejected_packets() const { return rejected_packets_; }

 private:
  void on(const message::Challenge& challenge, Time now);
  void on(const message::Welcome& welcome, Time now);
  void on(const message::Start& start, Time now);
  void on(const message::Heartbeat& /*heartbeat*/, Time /*now*/) {}
  void on(const message::Leave& leave, Time now);
  void on(const message::Closed& closed, Time now);
  void on(const message::Move& move, Time now);
  void on(const Failure& failure, Time now);
  void on(const auto& /*only_for_the_box*/, Time /*now*/) { violation(); }

  Verdict accept(const Datagram& datagram, Time now);
  void on_note(std::span<const std::byte> line, Time now);
  void send_notes(Time now, Outbox& outbox);
  void poll_timers(Time now);
  void poll_prober(Time now, Outbox& outbox);
  void poll_stream(Time now, Outbox& outbox);
  void send_heartbeat(Time now);
  void fail(Failure failure);
  void violation();

  message::Join join_;
  std::string token_;
  std::string box_;
  Host& host_;
  Phase phase_ = Phase::greeting;
  Failure failure_;
  std::vector<Message> messages_;
  Lifeline lifeline_;
  std::optional<Message> farewell_;  // its last word, which a silent connection will not carry
  // One that came as a note gives the connection a moment to bring its whole text.
  std::optional<std::pair<Failure, Time>> noted_failure_;
  size_t note_rounds_ = 0;
  Time next_heartbeat_ = kNever;

  Header identity_;
  uint32_t lanes_ = 0;
  uint32_t probed_chunk_bytes_ = 0;
  std::optional<Rails> rails_;
  std::optional<Prober> prober_;
  std::optional<Stream> stream_;
  std::vector<std::string> hosts_;
  uint64_t rejected_packets_ = 0;

  std::optional<message::Leave> first_to_leave_;
  Ticket reported_ = 0;
};

}  // namespace sumbox
