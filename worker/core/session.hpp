// One rank's time with one box, from the box's challenge to the end of the connection.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "worker/core/lifeline.hpp"
#include "worker/core/prober.hpp"
#include "worker/core/stream.hpp"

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
    started,  // every rank is there, and it waits for a deal
    streaming,
    leaving,
    parting,  // it has told the box that it goes, and waits to be let go
    closed,
    failed
  };

  struct Offer {
    message::Join join;  // without its version and proof
    std::string token;
    uint32_t chunk_bytes = 0;     // the most that it may agree to; 0 for any
    Duration patience{};          // for the box's greeting
    bool trusts_any_box = false;  // even one that does not know the token
  };

  struct Datagram {
    std::span<std::byte> bytes;  // a result is decrypted in place
    Ipv4 from;
    Time arrived;  // at the host, which may take long to schedule this rank
  };

  struct Counts {
    uint64_t sent = 0;
    uint64_t resent = 0;
    uint64_t rejected = 0;

    void operator+=(const Counts& more) {
      sent += more.sent;
      resent += more.resent;
      rejected += more.rejected;
    }
  };

  // `box` is the box's address, for error messages.
  Session(Offer offer, std::string box, Host& host, Time now);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  void receive(const Message& message, Time now);
  void receive(const Datagram& datagram, Time now);
  // `error` is empty if the box hung up.
  void disconnected(const std::string& error);

  void poll(Time now, Outbox& outbox);
  Time deadline() const;
  std::vector<Message> take_messages() { return std::exchange(messages_, {}); }

  // From the start to the stream: rank 0 announces a deal, every rank reports the lowest chunk that
  // it lacks, and the box says where to replay from.
  void announce(const message::Deal& deal);
  const message::Deal* deal() const { return deal_ ? &*deal_ : nullptr; }
  void report(uint64_t position) { messages_.emplace_back(message::Replay{position}); }
  std::optional<uint64_t> replay_from() const { return replay_from_; }
  void stream(Journal& journal);

  // Three ways to end it for every rank: in good order, to meet again, and for good. The text
  // follows this rank's name: "rank 2 (gpu03) TEXT".
  void leave();
  void part(const Failure& reason, Time now);
  void abort(Status status, const std::string& text);

  Phase phase() const { return phase_; }
  bool is_welcomed() const { return identity_.has_value(); }
  bool box_knows_token() const { return box_knows_token_; }
  bool has_started() const { return start_.has_value(); }
  bool is_streaming() const { return stream_ && !is_over(); }
  bool is_over() const { return phase_ >= Phase::parting; }
  bool has_ended() const { return phase_ >= Phase::closed; }
  bool is_gathered() const { return is_gathered_; }  // every rank has joined
  bool is_draining() const { return is_draining_; }
  bool was_cut_off() const { return was_cut_off_; }  // from the data ports alone
  bool has_missed_heartbeat(Time now) const { return lifeline_.has_missed_heartbeat(now); }
  bool was_shaky(Time now) const { return lifeline_.was_shaky(now); }
  const Failure& failure() const { return failure_; }
  const std::optional<message::Leave>& first_to_leave() const { return first_to_leave_; }
  Counts counts() const;

  // These are there once it has started.
  const Shape& shape() const { return shape_; }
  uint64_t roll() const { return start_->roll; }
  uint32_t capacity_mbit() const { return std::max(start_->capacity_mbit, 1U); }
  const std::vector<std::string>& hosts() const { return start_->hosts; }
  bool gets_multicast() { return rails_->multicast().is_served(); }
  std::span<const Rail> rails() { return rails_->all(); }
  // And these once it streams.
  uint32_t limit() const { return stream_->limit(); }
  std::vector<uint32_t> late_ranks() const { return stream_->late_ranks(); }

 private:
  // In session_messages.cpp.
  void on(const message::Challenge& challenge, Time now);
  void on(const message::Welcome& welcome, Time now);
  void on(const message::Start& start, Time now);
  void on(const message::Deal& deal, Time now);
  void on(const message::Replay& replay, Time now);
  void on(const message::Heartbeat& beat, Time /*now*/) { is_gathered_ |= beat.gathered; }
  void on(const message::Window& news, Time now);
  void on(const message::Drain& drain, Time /*now*/) { is_draining_ = drain.on; }
  void on(const message::Leave& leave, Time now);
  void on(const message::Closed& closed, Time now);
  void on(const message::Move& move, Time now);
  void on(const Failure& failure, Time now);
  void on(const auto& /*only_for_the_box*/, Time /*now*/) { violation(); }
  std::optional<SessionKey> key_in(const message::Welcome& welcome);
  void open_rails(const message::Welcome& welcome, Time now);
  void dispatch(const Message& message, Time now);
  void violation();

  Verdict accept(const Datagram& datagram, Time now);
  void on_note(std::span<const std::byte> line, Time now);
  void send_notes(Time now, Outbox& outbox);
  void poll_timers(Time now);
  void poll_prober(Time now, Outbox& outbox);
  void poll_stream(Time now, Outbox& outbox);
  void excuse_own_pause(Time now);
  message::Heartbeat heartbeat() const;
  void send_heartbeat(Time now);
  void say_farewell(Failure reason);
  void fail(Failure failure);

  Offer offer_;
  std::string box_;
  Host& host_;
  Phase phase_ = Phase::greeting;
  Time phase_ends_;  // the greeting's, and the parting's
  Failure failure_;
  std::vector<Message> messages_;
  Lifeline lifeline_;
  std::optional<Message> farewell_;  // its last word, which a silent connection will not carry
  // One that came as a note gives the connection a moment to bring its whole text.
  std::optional<std::pair<Failure, Time>> noted_failure_;
  size_t note_rounds_ = 0;
  Time next_heartbeat_ = kNever;
  Time polled_;
  bool has_said_busy_ = false;  // in its latest heartbeat
  bool is_gathered_ = false;
  bool is_draining_ = false;
  bool was_cut_off_ = false;

  std::string challenge_;
  SessionKey key_;
  bool box_knows_token_ = false;
  std::optional<Header> identity_;
  Shape shape_;  // until the start, the chunk size is what this rank can do
  std::optional<Rails> rails_;
  std::optional<Prober> prober_;
  std::optional<message::Start> start_;
  std::optional<message::Deal> deal_;
  std::optional<uint64_t> replay_from_;
  std::optional<Stream> stream_;
  uint64_t rejected_packets_ = 0;

  std::optional<message::Leave> first_to_leave_;
  Ticket reported_ = 0;
};

}  // namespace sumbox
