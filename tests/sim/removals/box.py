"""The removals of the box's rules, for rules.py."""

SCENARIOS, LANE = "test_scenarios", "test_dataplane"

REMOVALS = [
    (
        SCENARIOS,
        "a result is kept",
        [
            (
                "dataplane/lane/slot_table.cpp",
                "free_results_below(slot.acknowledged)",
                "free_results_below(slot.sequence)",
            )
        ],
    ),
    (
        SCENARIOS,
        "at most a quarter",
        [("protocol/chunk.hpp", "return window / 4;", "return window < 2048 ? window : 2048;")],
    ),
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
        "close waits",
        [
            (
                "control/groups/roster.cpp",
                "*member->posted > everywhere",
                "*member->posted > member->completed",
            )
        ],
    ),
    (
        SCENARIOS,
        "the box keeps a group",
        [
            (
                "control/groups/member_handler.cpp",
                "if (group.roster.connections().empty())",
                "if (true)",
            )
        ],
    ),
    (
        LANE,
        "a result that the pacer holds",
        [
            (
                "dataplane/lane/aggregator.cpp",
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
        "long collectives drain",
        [("dataplane/lane/aggregator.cpp", "congestion_.widened(spacing_ns)", "spacing_ns")],
    ),
    (
        SCENARIOS,
        "a change of min",
        [("dataplane/lane/bucket.hpp", "if (rate <= before) return;", "return;")],
    ),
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
        "once one rank has closed",
        [("control/groups/roster.cpp", "first_to_leave_->posted <= everywhere &&", "false &&")],
    ),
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
    (
        SCENARIOS,
        "an idle group",
        [("control/groups/lending.cpp", "kIdleAfter = 2 *", "kIdleAfter = 200 *")],
    ),
    (
        SCENARIOS,
        "busy groups borrow",
        [("control/groups/lending.cpp", "push_back({tenant.weight})", "push_back({})")],
    ),
    (
        SCENARIOS,
        "busy groups borrow",
        [("control/groups/lending.cpp", "is_idle || is_stuck", "true")],
    ),
    (
        SCENARIOS,
        "a group that waits",
        [("control/groups/lending.cpp", "kEvictAfter = 200ms", "kEvictAfter = 1h")],
    ),
    (
        SCENARIOS,
        "a rank with all its results",
        [("control/groups/roster.cpp", "return !is_rejoin_ ||", "return true ||")],
    ),
    (
        LANE,
        "a rank that acknowledges",
        [("dataplane/lane/slot_table.cpp", "header.lead >= window || ", "")],
    ),
    (
        LANE,
        "no chunk is folded twice",
        [
            (
                "dataplane/lane/slot_table.cpp",
                "slot->is_overdraft && !is_full(*slot)",
                "slot->is_overdraft",
            )
        ],
    ),
]
