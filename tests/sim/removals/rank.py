"""The removals of a rank's rules, for rules.py."""

SCENARIOS = "test_scenarios"

REMOVALS = [
    (
        SCENARIOS,
        "an empty collective",
        [
            (
                "worker/core/stream/replay_log.cpp",
                "Chunk& what = collective.what;",
                (
                    "Chunk& what = collective.what; if (what.count == 0) return completed_ = "
                    "++posted_;"
                ),
            )
        ],
    ),
    (
        SCENARIOS,
        "a result is kept",
        [
            (
                "worker/core/stream/stream.cpp",
                "lowest_missing() + window_size_;",
                "lowest_missing() + window_size_ + 1;",
            ),
            (
                "worker/core/stream/replay_log.cpp",
                "shape_.window - end()",
                "shape_.window + 1 - end()",
            ),
        ],
    ),
    (
        SCENARIOS,
        "a group may always",
        [
            ("control/rates/allocate.cpp", "shape.ranks), 2.0)", "shape.ranks) - 1, 0.0)"),
            ("control/rates/allocate.cpp", "(in_flight, 1.0)", "(in_flight, 0.0)"),
            ("worker/core/stream/stream.cpp", "return std::max(limit, 1U);", "return limit;"),
        ],
    ),
    (
        SCENARIOS,
        "waiting for a slow rank",
        [("worker/core/paths/path.cpp", "box_timestamp_ + to_ticks(held)", "box_timestamp_")],
    ),
    (
        SCENARIOS,
        "waiting to be scheduled",
        [
            (
                "worker/core/session/session.cpp",
                "observe(header, payload.size(), arrived)",
                "observe(header, payload.size(), now)",
            )
        ],
    ),
    (
        SCENARIOS,
        "ranks space",
        [
            (
                "worker/core/stream/stream.cpp",
                "= pacer_.allowance(head.chunk, head.paced_bytes, now);",
                "= UINT64_MAX - head.paced_bytes;",
            )
        ],
    ),
    (
        SCENARIOS,
        "ranks space",
        [("worker/core/stream/stream.cpp", "pacer_(shape, rank,", "pacer_(shape, 0,")],
    ),
    (
        SCENARIOS,
        "a timer covers",
        [("worker/core/stream/stream.cpp", "outbox.push(rails_.path(path).seal(query));", "")],
    ),
    (
        SCENARIOS,
        "chunks that overtake",
        [
            (
                "worker/core/stream/stream.cpp",
                "gaps.arrived(header.counter,",
                "gaps.arrived(header.sequence,",
            )
        ],
    ),
    (
        SCENARIOS,
        "re-sends are exempt",
        [
            (
                "worker/core/stream/stream.cpp",
                "if (!sequence) break;",
                "if (!sequence || window_.in_flight() >= limit()) break;",
            )
        ],
    ),
    (
        SCENARIOS,
        "a waiting rank asks little",
        [("worker/core/stream/stream.cpp", "timer_.asked(now);", "timer_.hurry(now);")],
    ),
    (
        SCENARIOS,
        "a waiting rank asks little",
        [
            (
                "worker/core/stream/stream.cpp",
                "timer_.postpone_giving_up(now);",
                "timer_.postpone_giving_up(now); window_.queue_resend(header.sequence);",
            )
        ],
    ),
    (
        SCENARIOS,
        "rails are weighted",
        [
            (
                "worker/core/paths/path_balancer.cpp",
                "now >= round_end_) end_round(now);",
                "false) end_round(now);",
            )
        ],
    ),
    (
        SCENARIOS,
        "a silent rail is retired",
        [("worker/core/paths/path.cpp", "kProbesToGiveUp = 8", "kProbesToGiveUp = 1'000'000")],
    ),
    (
        SCENARIOS,
        "a retired rail is probed back",
        [
            (
                "worker/core/paths/path.cpp",
                "kProbeIntervalWhileDown = 100ms",
                "kProbeIntervalWhileDown = 1h",
            )
        ],
    ),
    (
        SCENARIOS,
        "a small collective",
        [("worker/core/stream/send_pacer.hpp", "(is_small_ ?", "(true ?")],
    ),
    (
        SCENARIOS,
        "a rank keeps copies",
        [
            (
                "worker/core/stream/replay_log.cpp",
                "(lowest_missing_, shape_.window);",
                "(lowest_missing_, 0);",
            )
        ],
    ),
    (
        SCENARIOS,
        "a replayed result",
        [("worker/core/stream/replay_log.cpp", "if (entry.is_delivered) return true;", "")],
    ),
    (
        SCENARIOS,
        "a replayed chunk",
        [
            (
                "worker/core/stream/stream.cpp",
                "counts_.sent += count;",
                "counts_.sent += count; const bool has_it = head.is_delivered;",
            ),
            (
                "worker/core/stream/stream.cpp",
                "send_chunk(header, run, first + i, outbox);",
                (
                    "send_chunk(header, run, first + i, outbox); for (uint64_t s = first; "
                    "has_it && s < first + count; ++s) window_.remove(*window_.find(s), s);"
                ),
            ),
        ],
    ),
    (
        SCENARIOS,
        "close waits through",
        [
            (
                "worker/core/failover/failover.cpp",
                "if (state_ == State::finishing) finish(now);",
                (
                    "if (is_leaving_ && outages_.outage().is_on()) state_ = State::closed; if"
                    " (state_ == State::finishing) finish(now);"
                ),
            )
        ],
    ),
    (
        SCENARIOS,
        "ranks of another job",
        [
            (
                "worker/core/failover/failover.cpp",
                "log_ && session->members_id() != members_id_",
                "false",
            )
        ],
    ),
    (
        SCENARIOS,
        "time at a silent box",
        [("worker/core/failover/outage_policy.cpp", " || hears_no_box)", ")")],
    ),
    (
        SCENARIOS,
        "a rank that has not started",
        [("worker/core/failover/outage_policy.cpp", "!was_cut_short &&", "")],
    ),
    (
        SCENARIOS,
        "a rank that is silent",
        [("worker/core/failover/outage.cpp", "is_urgent() ? to_show :", "true ? to_show :")],
    ),
    (
        SCENARIOS,
        "a first join waits",
        [("worker/core/failover/box_slot.hpp", "!is_absent() &&", "")],
    ),
    (
        SCENARIOS,
        "a job with all its results",
        [("worker/core/failover/failover.cpp", " && !close_without_box(now)", "")],
    ),
    (
        SCENARIOS,
        "it closes too",
        [("worker/core/failover/failover.cpp", "? may_have_missed_close_ :", "? false :")],
    ),
    (
        SCENARIOS,
        "an idle group",
        [("worker/core/session/session.cpp", "stream_->is_busy() && !has_said_busy_", "false")],
    ),
    (
        SCENARIOS,
        "no rank's close",
        [
            (
                "worker/core/stream/replay_log.hpp",
                "std::min(completed_, held_back_ - 1)",
                "completed_",
            )
        ],
    ),
]
