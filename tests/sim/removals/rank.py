"""The removals of a rank's rules, for rules.py."""

SCENARIOS = "test_scenarios"

REMOVALS = [
    (
        SCENARIOS,
        "an empty collective",
        [
            (
                "worker/core/chunker.cpp",
                "Pending& pending = pending_.emplace_back(",
                "if (request.collective.count == 0) return ++completed_;Pending& pending = pending_.emplace_back(",
            )
        ],
    ),
    (
        SCENARIOS,
        "a result is kept",
        [
            (
                "worker/core/stream.cpp",
                "window_.next() < window_.lowest",
                "window_.next() <= window_.lowest",
            ),
            (
                "worker/core/journal.cpp",
                "next_ < lowest_missing_ + shape",
                "next_ <= lowest_missing_ + shape",
            ),
        ],
    ),
    (
        SCENARIOS,
        "a group may always",
        [
            ("worker/core/stream.cpp", "return std::max(limit, 1U);", "return limit;"),
            ("control/rates/allocate.cpp", "shape.ranks), 2.0)", "shape.ranks) - 1, 0.0)"),
            ("control/rates/allocate.cpp", "(in_flight, 1.0)", "(in_flight, 0.0)"),
        ],
    ),
    (
        SCENARIOS,
        "waiting for a slow rank",
        [("worker/core/path.cpp", "box_timestamp_ + to_ticks(held)", "box_timestamp_")],
    ),
    (
        SCENARIOS,
        "waiting to be scheduled",
        [("worker/core/session.cpp", "payload.size(), datagram.arrived", "payload.size(), now")],
    ),
    (
        SCENARIOS,
        "ranks space",
        [
            (
                "worker/core/stream.cpp",
                "if (!spacer_.admits(next->chunk, next->paced_bytes, now)) return false;",
                "",
            )
        ],
    ),
    (
        SCENARIOS,
        "ranks space",
        [("worker/core/stream.cpp", "spacer_(shape, rank,", "spacer_(shape, 0,")],
    ),
    (
        SCENARIOS,
        "a timer covers",
        [("worker/core/stream.cpp", "outbox.push(rails_.path(entry.path).seal(query));", "")],
    ),
    (
        SCENARIOS,
        "chunks that overtake",
        [
            (
                "worker/core/stream.cpp",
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
                "worker/core/stream.cpp",
                "if (!sequence) break;",
                "if (!sequence || window_.in_flight() >= limit()) break;",
            )
        ],
    ),
    (
        SCENARIOS,
        "a waiting rank asks little",
        [("worker/core/stream.cpp", "timer_.asked(now);", "timer_.hurry(now);")],
    ),
    (
        SCENARIOS,
        "a waiting rank asks little",
        [
            (
                "worker/core/stream.cpp",
                "timer_.excuse(now);",
                "timer_.excuse(now); window_.queue_resend(header.sequence);",
            )
        ],
    ),
    (
        SCENARIOS,
        "rails are weighted",
        [
            (
                "worker/core/splitter.cpp",
                "now >= round_end_) end_round(now);",
                "false) end_round(now);",
            )
        ],
    ),
    (
        SCENARIOS,
        "a silent rail is retired",
        [("worker/core/path.cpp", "kProbesToGiveUp = 8", "kProbesToGiveUp = 1'000'000")],
    ),
    (
        SCENARIOS,
        "a retired rail is probed back",
        [
            (
                "worker/core/path.cpp",
                "kProbeIntervalWhileDown = 100ms",
                "kProbeIntervalWhileDown = 1h",
            )
        ],
    ),
    (SCENARIOS, "a small collective", [("worker/core/spacer.hpp", "(is_small_ ?", "(true ?")]),
    (
        SCENARIOS,
        "a rank keeps copies",
        [
            (
                "worker/core/journal.cpp",
                "most_entries_(copies_for(shape.window))",
                "most_entries_(shape.window)",
            )
        ],
    ),
    (
        SCENARIOS,
        "a replayed result",
        [
            (
                "worker/core/journal.cpp",
                "if (number < lowest_missing_ || entry_of(number).is_delivered) return true;",
                "",
            )
        ],
    ),
    (
        SCENARIOS,
        "a replayed chunk",
        [
            (
                "worker/core/stream.cpp",
                "send(sequence, 0, now, outbox);",
                "send(sequence, 0, now, outbox); if (next->is_delivered) window_.remove(sequence);",
            )
        ],
    ),
    (
        SCENARIOS,
        "close waits through",
        [
            (
                "worker/core/membership.cpp",
                "if (is_settled()) return finish(now);",
                "if (phase_ == Phase::leaving && outage_.is_on()) phase_ = Phase::closed;if (is_settled() || has_ended()) return finish(now);",
            )
        ],
    ),
    (
        SCENARIOS,
        "ranks of another job",
        [("worker/core/membership.cpp", "journal_ && session->roll() != roll_", "false")],
    ),
    (SCENARIOS, "time at a silent box", [("worker/core/membership.cpp", " || hears_no_box)", ")")]),
    (
        SCENARIOS,
        "a rank that has not started",
        [("worker/core/membership.cpp", "!was_cut_short &&", "")],
    ),
    (
        SCENARIOS,
        "a rank that is silent",
        [("worker/core/outage.cpp", "is_urgent() ? to_show :", "true ? to_show :")],
    ),
    (SCENARIOS, "a first join waits", [("worker/core/contact.hpp", "!is_absent() &&", "")]),
    (
        SCENARIOS,
        "a job with all its results",
        [("worker/core/membership.cpp", " || close_without_box()", "")],
    ),
    (
        SCENARIOS,
        "an idle group",
        [("worker/core/session.cpp", "stream_->is_busy() && !has_said_busy_", "false")],
    ),
]
