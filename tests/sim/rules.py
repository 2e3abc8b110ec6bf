"""Takes each rule of the protocol out of a copy of the source, and checks that its test fails."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SLOTS, LENDING = "dataplane/lane/slot_table.cpp", "control/lending.cpp"
SCENARIOS, LANE = "test_scenarios", "test_dataplane"
ALLOCATE = "control/sharing/allocate.cpp"
JOURNAL, MEMBERSHIP = "worker/core/journal.cpp", "worker/core/membership.cpp"
STREAM, AGGREGATOR = "worker/core/stream.cpp", "dataplane/lane/aggregator.cpp"

# The program, the start of the test's name, and the edits (file, old, new) that remove the rule.
REMOVALS = [
    (
        SCENARIOS,
        "an empty collective",
        [
            (
                "worker/core/chunker.cpp",
                "Pending& pending = pending_.emplace_back(",
                "if (request.collective.count == 0) return ++completed_;"
                "Pending& pending = pending_.emplace_back(",
            )
        ],
    ),
    (
        SCENARIOS,
        "a result is kept",
        [(SLOTS, "free_results_below(slot.acknowledged)", "free_results_below(slot.sequence)")],
    ),
    (
        SCENARIOS,
        "a result is kept",
        [
            (STREAM, "window_.next() < window_.lowest", "window_.next() <= window_.lowest"),
            (JOURNAL, "next_ < lowest_missing_ + shape", "next_ <= lowest_missing_ + shape"),
        ],
    ),
    (
        SCENARIOS,
        "at most a quarter",
        [("protocol/chunk.hpp", "return window / 4;", "return window;")],
    ),
    (
        SCENARIOS,
        "a group may always",
        [
            (STREAM, "return std::max(limit, 1U);", "return limit;"),
            (ALLOCATE, "shape.ranks), 2.0)", "shape.ranks) - 1, 0.0)"),
            (ALLOCATE, "(in_flight, 1.0)", "(in_flight, 0.0)"),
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
        [(STREAM, "if (!spacer_.admits(next->chunk, next->paced_bytes, now)) return false;", "")],
    ),
    (SCENARIOS, "ranks space", [(STREAM, "spacer_(shape, rank,", "spacer_(shape, 0,")]),
    (
        SCENARIOS,
        "gaps are repaired",
        [("protocol/gap_tracker.cpp", "if (hole.due > now) continue;", "continue;")],
    ),
    (
        SCENARIOS,
        "gaps are repaired",
        [("dataplane/lane/congestion.cpp", "kHeavyLosses = 8", "kHeavyLosses = 1")],
    ),
    (
        SCENARIOS,
        "a gap is asked for again",
        [("protocol/gap_tracker.cpp", "hole.due = now + ", "hole.due = now + 1h + ")],
    ),
    (
        SCENARIOS,
        "a timer covers",
        [(STREAM, "outbox.push(rails_.path(entry.path).seal(query));", "")],
    ),
    (
        SCENARIOS,
        "chunks that overtake",
        [(STREAM, "gaps.arrived(header.counter,", "gaps.arrived(header.sequence,")],
    ),
    (
        SCENARIOS,
        "re-sends are exempt",
        [
            (
                STREAM,
                "if (!sequence) break;",
                "if (!sequence || window_.in_flight() >= limit()) break;",
            )
        ],
    ),
    (
        SCENARIOS,
        "a waiting rank asks little",
        [(STREAM, "timer_.asked(now);", "timer_.hurry(now);")],
    ),
    (
        SCENARIOS,
        "a waiting rank asks little",
        [
            (
                STREAM,
                "timer_.excuse(now);",
                "timer_.excuse(now); window_.queue_resend(header.sequence);",
            )
        ],
    ),
    (
        SCENARIOS,
        "close waits",
        [
            (
                "control/roster.cpp",
                "*member->posted > everywhere",
                "*member->posted > member->completed",
            )
        ],
    ),
    (
        SCENARIOS,
        "the box keeps a group",
        [("control/controller.cpp", "if (group.roster.connections().empty())", "if (true)")],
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
    (
        LANE,
        "a result that the pacer holds",
        [
            (
                AGGREGATOR,
                "query = exchange.header;",
                "query = exchange.header; if (!ready_.empty()) release(exchange.now);",
            )
        ],
    ),
    (
        LANE,
        "re-sent results are charged",
        [("dataplane/lane/lane.cpp", "if (outcome.resent_results > 0)", "if (false)")],
    ),
    (
        LANE,
        "a tenant's groups",
        [("dataplane/lane/pacer.hpp", "ceiling().charge(bytes, now);", "")],
    ),
    (
        SCENARIOS,
        "a small collective",
        [(AGGREGATOR, "congestion_.widened(spacing_ns)", "spacing_ns")],
    ),
    (
        SCENARIOS,
        "a change of min",
        [("dataplane/lane/bucket.hpp", "if (rate <= before) return;", "return;")],
    ),
    (SCENARIOS, "a small collective", [("worker/core/spacer.hpp", "(is_small_ ?", "(true ?")]),
    (
        SCENARIOS,
        "a broadcast's",
        [("dataplane/lane/fan_out.cpp", "(out_bytes > in_bytes)", "(false)")],
    ),
    (
        SCENARIOS,
        "a lost result",
        [("dataplane/lane/pacer.hpp", "resends_.due() <", "own_.due() <")],
    ),
    (
        SCENARIOS,
        "a rank keeps copies",
        [(JOURNAL, "most_entries_(copies_for(shape.window))", "most_entries_(shape.window)")],
    ),
    (
        SCENARIOS,
        "a replayed result",
        [
            (
                JOURNAL,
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
                STREAM,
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
                MEMBERSHIP,
                "if (is_settled()) return finish(now);",
                "if (phase_ == Phase::leaving && outage_.is_on()) phase_ = Phase::closed;"
                "if (is_settled() || has_ended()) return finish(now);",
            )
        ],
    ),
    (
        SCENARIOS,
        "once one rank has closed",
        [("control/roster.cpp", "first_to_leave_->posted <= everywhere &&", "false &&")],
    ),
    (
        SCENARIOS,
        "ranks of another job",
        [(MEMBERSHIP, "journal_ && session->roll() != roll_", "false")],
    ),
    (SCENARIOS, "time at a silent box", [(MEMBERSHIP, " || hears_no_box)", ")")]),
    (SCENARIOS, "a rank that has not started", [(MEMBERSHIP, "!was_cut_short &&", "")]),
    (
        SCENARIOS,
        "a rank that is silent",
        [("worker/core/outage.cpp", "is_urgent() ? to_show :", "true ? to_show :")],
    ),
    (SCENARIOS, "a first join waits", [("worker/core/contact.hpp", "!is_absent() &&", "")]),
    (SCENARIOS, "a job with all its results", [(MEMBERSHIP, " || close_without_box()", "")]),
    (
        SCENARIOS,
        "nothing that an outsider",
        [("protocol/sealer.cpp", "std::ranges::copy(tag,", "std::ranges::copy(AesGcm::Tag{},")],
    ),
    (
        SCENARIOS,
        "ranks that are told different",
        [("protocol/auth.cpp", "{start.chunk_bytes, start.window", "{0, start.window")],
    ),
    (SCENARIOS, "an idle group", [(LENDING, "kIdleAfter = 2 *", "kIdleAfter = 200 *")]),
    (
        SCENARIOS,
        "an idle group",
        [("worker/core/session.cpp", "stream_->is_busy() && !has_said_busy_", "false")],
    ),
    (SCENARIOS, "busy groups borrow", [(LENDING, "push_back({tenant.weight})", "push_back({})")]),
    (SCENARIOS, "busy groups borrow", [(LENDING, "is_idle || is_stuck", "true")]),
    (SCENARIOS, "a group that waits", [(LENDING, "kEvictAfter = 200ms", "kEvictAfter = 1h")]),
    (LANE, "a rank that acknowledges", [(SLOTS, "header.window >= window || ", "")]),
    (
        LANE,
        "no chunk is folded twice",
        [(SLOTS, "slot->is_overdraft && !is_full(*slot)", "slot->is_overdraft")],
    ),
]


def edited(edits):
    """The new text of each file."""
    texts = {}
    for file, old, new in edits:
        text = texts.get(file) or (ROOT / file).read_text()
        if text.count(old) != 1:
            sys.exit(
                f"{file} has {text.count(old)} of {old!r}: bring {Path(__file__).name} up to date"
            )
        texts[file] = text.replace(old, new)
    return texts


def passes(copy, program, name):
    subprocess.run(
        ["cmake", "--build", copy / "build", "--target", program],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    command = [copy / "build/bin" / program, f"--test-case=rule: {name}*"]
    return subprocess.run(command, check=False, capture_output=True).returncode == 0


def remove_each(copy):
    listed = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    )
    for file in listed.splitlines():
        (copy / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, copy / file)
    options = ["-DSUMBOX_TESTS=ON", "-DSUMBOX_DPDK=OFF", "-DSUMBOX_CUDA=OFF", "--log-level=NOTICE"]
    subprocess.run(["cmake", "-S", copy, "-B", copy / "build", *options], check=True)
    if not all(passes(copy, program, "") for program in (SCENARIOS, LANE)):
        sys.exit("the tests fail with every rule in place")

    unnoticed = 0
    for program, name, edits in REMOVALS:
        texts = edited(edits)
        for file, text in texts.items():
            (copy / file).write_text(text)
        went_unnoticed = passes(copy, program, name)
        unnoticed += went_unnoticed
        print(
            "UNNOTICED" if went_unnoticed else "noticed  ", f"{name}...: {edits[0][1]}", flush=True
        )
        for file in texts:
            shutil.copy(ROOT / file, copy / file)
    print(f"removals: {len(REMOVALS) - unnoticed} passed, {unnoticed} failed")
    return unnoticed


if __name__ == "__main__":
    for removal in REMOVALS:
        edited(removal[2])
    # Without a folder to work in, it only checks that every edit still applies.
    sys.exit(remove_each(Path(sys.argv[1])) if len(sys.argv) > 1 else 0)
