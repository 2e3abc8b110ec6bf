#pragma once

#include <optional>
#include <string>
#include <utility>

#include "worker/core/session/closing.hpp"
#include "worker/core/session/control_liveness.hpp"
#include "worker/core/session/handshake.hpp"
#include "worker/core/stream/stream.hpp"

namespace sumbox {

// One rank's time with one box, over one control connection: a handshake, a stream and a close.
class Session {
 public:
  enum class Phase : uint8_t {
    handshake,
    started,  // every rank is there, and it waits for a shard
    streaming,
    leaving,
    disconnecting,  // it has told the box that it goes, and waits to be let go
    closed,
    failed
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

  Session(Handshake::Offer offer, Duration greeting_timeout, LinkIo io, Time now);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // The packet path. These two are true if something has happened that failover must see.
  bool on_datagrams(std::span<const Incoming> datagrams, Time now);
  bool transmit(Time now, Outbox& outbox);
  Time transmit_deadline() const;

  // The control path.
  void on_event(io::Event event, Time now);
  void on_timer(Time now);
  Time timer_deadline() const;

  // From the start to the stream: rank 0 assigns the shards, every rank reports the lowest chunk
  // that it lacks, and the box says where to replay from.
  void announce(const message::Assignment& assignment);
  const message::Assignment* assignment() const { return assignment_ ? &*assignment_ : nullptr; }
  void report(uint64_t position) { io_.send(message::Replay{position}); }
  std::optional<uint64_t> replay_from() const { return replay_from_; }
  void start_stream(ReplayLog& log);

  // Three ways to end it for every rank: in good order, to meet again, and for good. The text
  // follows this rank's name: "rank 2 (gpu03) TEXT".
  void leave();
  void disconnect(const Failure& reason, Time now);
  void abort(Status status, const std::string& text, Time now);

  Phase phase() const { return phase_; }
  const Handshake& handshake() const { return handshake_; }
  bool is_welcomed() const { return handshake_.step() > Handshake::Step::joining; }
  bool has_started() const { return handshake_.step() == Handshake::Step::done; }
  bool is_streaming() const { return stream_ && !is_over(); }
  bool is_over() const { return phase_ >= Phase::disconnecting; }
  bool has_ended() const { return phase_ >= Phase::closed; }
  bool is_gathered() const { return is_gathered_; }  // every rank has joined
  bool is_draining() const { return is_draining_; }
  bool was_cut_off() const { return was_cut_off_; }            // from the data ports alone
  bool was_ended_by_box() const { return was_ended_by_box_; }  // so it has missed no message
  const ControlLiveness& liveness() const { return liveness_; }
  const Failure& failure() const { return failure_; }
  const Closing& closing() const { return closing_; }
  Counts counts() const;

  // These are there once it has started.
  const Shape& shape() const { return handshake_.shape(); }
  uint64_t members_id() const { return handshake_.start().members_id; }
  bool gets_multicast() { return rails_->multicast().is_served(); }
  std::span<const Rail> rails() { return rails_->all(); }
  // And this once it streams.
  const Stream& stream() const { return *stream_; }

 private:
  struct Opened {
    Header header;
    Verdict verdict = Verdict::accepted;
  };

  void open(std::span<const Incoming> datagrams);
  Verdict on_note(const Header& header, std::span<const std::byte> line, Time now);
  void send_notes(Time now, Outbox& outbox);
  message::Heartbeat heartbeat() const;
  void send_heartbeat(Time now);

  void on_message(const Message& message, Time now);
  void on_disconnect(const std::string& error);
  void after_handshake_step(Time now);
  // Each is false if the box may not send that now.
  bool on(const message::Assignment& assignment, Time now);
  bool on(const message::Replay& replay, Time now);
  bool on(const message::Heartbeat& beat, Time now);
  bool on(const message::Window& news, Time now);
  bool on(const message::Drain& drain, Time now);
  bool on(const message::Move& move, Time now);
  bool on(const message::Leave& leave, Time now);
  bool on(const message::Closed& closed, Time now);
  bool on(const Failure& failure, Time now);
  bool on(const auto& message, Time now);

  const message::Join& join() const { return handshake_.offer().join; }
  const std::string& box() const { return handshake_.offer().box; }
  bool is_greeted() const { return handshake_.step() > Handshake::Step::greeting; }
  void send_last(const Failure& reason, Time now);
  void repeat_as_note(const Message& message, Time now);
  void fail(Failure failure);

  LinkIo io_;
  Phase phase_ = Phase::handshake;
  Duration greeting_timeout_;
  Time gives_up_at_;  // on the greeting, and on being let go
  Failure failure_;

  std::optional<Rails> rails_;
  Handshake handshake_;
  std::optional<message::Assignment> assignment_;
  std::optional<uint64_t> replay_from_;
  std::optional<Stream> stream_;
  Parallel parallel_;
  std::vector<Opened> opened_;  // for each datagram of a burst
  Closing closing_;

  ControlLiveness liveness_;
  // One that came as a note gives the connection a moment to bring its whole text.
  std::optional<std::pair<Failure, Time>> noted_failure_;
  size_t note_rounds_ = 0;
  Time last_timer_;
  Time next_heartbeat_ = kNever;
  Ticket reported_ = 0;  // these two are from its latest heartbeat
  bool has_said_busy_ = false;
  bool is_gathered_ = false;
  bool is_draining_ = false;
  bool was_cut_off_ = false;
  bool was_ended_by_box_ = false;
  uint64_t rejected_packets_ = 0;
};

}  // namespace sumbox
