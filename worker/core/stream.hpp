// A rank's side of the data protocol: the chunks that one box folds, as one stream.
#pragma once

#include <vector>

#include "protocol/gap_tracker.hpp"
#include "protocol/rank_set.hpp"
#include "worker/core/journal.hpp"
#include "worker/core/query_timer.hpp"
#include "worker/core/rails.hpp"
#include "worker/core/send_window.hpp"
#include "worker/core/spacer.hpp"

namespace sumbox {

class Stream {
 public:
  struct Counts {
    uint64_t sent = 0;
    uint64_t resent = 0;
  };

  // It sends that part of the journal. `rails` must have started, and both must outlive it.
  Stream(const Shape& shape, uint32_t rank, const message::Start& start, Rails& rails,
         Journal& journal, size_t part);

  // The packet must have passed the rails' check. `arrived` is when it reached the host.
  Verdict receive(const Header& header, std::span<const std::byte> payload, Time arrived, Time now);
  // Sends what is due. Call it again, once the outbox is empty, if it filled the outbox.
  void poll(Time now, Outbox& outbox);
  Time deadline() const;
  // Its last call: the journal needs its buffers for the boxes that go on.
  void stop() { window_.release_payloads(); }

  // The box also says this over the control connection, since an idle group gets no packets.
  void on_window(const message::Window& news);
  // The silence so far has another cause than the path, such as a pause of this process.
  void excuse_silence(Time now) { timer_.excuse(now); }

  uint64_t lowest_missing() const { return window_.lowest_missing(); }
  // Whether it has had more than one chunk to send at a time, since the last take_busy().
  bool is_busy() const { return is_busy_; }
  bool take_busy() { return std::exchange(is_busy_, false); }

  const Journal& journal() const { return journal_; }
  // The box has not been heard to make progress, nor to wait for anyone else.
  bool is_cut_off(Time now) const { return window_.in_flight() > 0 && timer_.has_given_up(now); }
  // Whom the box last said that the lowest missing chunk waits for.
  std::vector<uint32_t> late_ranks() const { return late_.list(shape_.ranks); }

  const Counts& counts() const { return counts_; }
  uint32_t limit() const;

 private:
  Verdict on_result(const Header& header, std::span<const std::byte> payload, Time arrived,
                    Time now);
  void learn_about_paths(const Header& result, const SendWindow::Entry& entry, Time arrived,
                         Time now);
  void on_answer(const Header& header, std::span<const std::byte> payload, Time now);
  void adopt_pace(const Header& header);
  void set_window(uint32_t size);
  GapTracker& gaps_for(const Header& header);

  void send_repairs(Time now, Outbox& outbox);
  void ask_for_gaps(Time now, Outbox& outbox);
  void ask_for_stranded(Time now, Outbox& outbox);
  void query(uint64_t sequence, Time now, Outbox& outbox);
  bool send_next_chunk(bool starts_burst, Time now, Outbox& outbox);
  uint8_t pick_path(bool starts_burst);
  void send(uint64_t sequence, uint8_t flags, Time now, Outbox& outbox);

  Shape shape_;
  Rails& rails_;
  Journal& journal_;
  size_t part_;
  SendWindow window_;
  uint32_t window_size_ = Shape::kMinWindow;  // as the box last gave it
  bool is_busy_ = false;
  uint64_t busy_at_ = 0;  // the next chunk then: waiting for a late rank is not being busy
  Spacer spacer_;
  QueryTimer timer_;
  std::vector<uint16_t> limits_;  // by lane
  std::vector<GapTracker> gaps_;  // by lane: one for each path, and then one for multicast
  bool may_have_gaps_ = false;
  uint64_t stranded_from_ = UINT64_MAX;  // chunks from here on may be on a path that has died
  Duration round_trip_{};
  RankSet late_;
  Counts counts_;
};

}  // namespace sumbox
