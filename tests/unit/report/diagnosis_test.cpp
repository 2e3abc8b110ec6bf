// The rules, on reports written by hand. tests/sim and tests/e2e provoke the causes for real.
#include "report/why/diagnosis.hpp"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include "base/setup_error.hpp"

using namespace sumbox;

namespace {

constexpr Rate kGigabit{1'000'000'000};

// A job of four ranks, ten seconds into its life and with nothing counted yet.
Report at_first() {
  JobReport group{.group = 7, .tenant = "vision", .job = "resnet", .state = "running", .size = 4};
  group.age_seconds = 10;
  group.chunk_bytes = 8192;
  group.window = 1024;
  for (uint32_t rank = 0; rank < 4; ++rank) {
    const RailReport rail{"eth0", fmt::format("198.18.0.{}", rank), fmt::format("p{}", rank / 2)};
    group.ranks.push_back({.rank = rank, .host = fmt::format("gpu{}", rank), .rails = {rail}});
  }
  return {.status = {.uptime_seconds = 100, .cores = {{}}},
          .jobs = {group},
          .ports = {{.name = "p0", .rate = Rate::unlimited()},
                    {.name = "p1", .rate = Rate::unlimited()}},
          .rates = {{.group = 7, .tenant = "vision", .allocated = Rate::unlimited()}},
          .tenants = {{.name = "vision", .weight = 2}}};
}

// Two seconds on. It has streamed for one of them, at 800 Mbit/s from each rank.
struct TwoReports {
  Report before = at_first();
  Report after = at_first();

  TwoReports() {
    after.status.uptime_seconds += 2;
    group().age_seconds += 2;
    group().collectives = 10;
    group().streaming_seconds = 1;
    group().received_bytes = 400'000'000;
    group().chunks = 12'000;
    for (uint32_t rank = 0; rank < 4; ++rank) {
      rail(rank).received_packets = 12'000;
      rail(rank).received_bytes = rail(rank).sent_bytes = 100'000'000;
    }
    for (PortReport& port : after.ports) port.received_bytes = 200'000'000;
  }

  JobReport& group() { return after.jobs.front(); }
  RailReport& rail(uint32_t rank) { return group().ranks[rank].rails.front(); }

  Diagnosis why(const Question& question = {"resnet"}) const {
    return diagnose({std::make_shared<Report>(before), std::make_shared<Report>(after)}, question);
  }
  // Such as "job 50%, box_port p1 50%".
  std::string causes() const {
    std::string text;
    for (const Finding& found : why().findings) {
      const std::string& who = found.host.empty() ? found.port : found.host;
      text += fmt::format("{}{} {}{}{:.0f}%", text.empty() ? "" : ", ", name_of(found.cause), who,
                          who.empty() ? "" : " ", 100 * found.share);
    }
    return text;
  }
};

}  // namespace

TEST_CASE_FIXTURE(TwoReports, "what is full counts only for the time that the job is sending") {
  std::string expected = "job 50%";
  SUBCASE("links with room") { rail(2).rate = Rate{1'200'000'000}; }
  SUBCASE("a link") {
    rail(2).rate = Rate{820'000'000};
    expected = "worker_link gpu2 50%";
  }
  SUBCASE("a port") {
    after.ports[1].rate = Rate{1'700'000'000};
    expected = "box_port p1 50%";
  }
  SUBCASE("a core whose CPU something else has") {
    after.status.cores[0].busy_seconds = 0.3;
    after.status.cores[0].starved_seconds = 0.65;
    expected = "box_cores 50%";
  }
  SUBCASE("a core") {
    after.status.cores[0].busy_seconds = 0.95;
    expected = "box_cores 50%";
  }
  CHECK(causes() == expected + ", job 50%");
}

TEST_CASE_FIXTURE(TwoReports, "another tenant's traffic fills a link, and its names stay unsaid") {
  rail(1).rate = Rate{1'200'000'000};
  JobReport other = group();
  other.group = 8;
  other.tenant = "rival";
  other.job = other.key = "secret";
  other.age_seconds = 1;
  after.jobs.push_back(other);
  CHECK(causes() == "worker_link gpu1 50%, job 50%");

  after.rates[0].bound = Bound::port_in;
  after.rates[0].bound_name = "p0";
  after.rates[0].limited_seconds = 0.9;
  CHECK(causes() == "box_port p0 50%, job 50%");
  after.rates[0].bound_is_shared = true;
  CHECK(causes() == "policy p0 50%, job 50%");
  CHECK(describe(why()).find("weight 2") != std::string::npos);
  CHECK(describe(why()).find("rival") == std::string::npos);
  CHECK(describe(why()).find("secret") == std::string::npos);
  CHECK_THROWS_WITH_AS(why({"secret", "vision"}), doctest::Contains("has no job"), SetupError);
}

TEST_CASE_FIXTURE(TwoReports, "a tenant's max holds a job that a busy host keeps well below it") {
  // 40 Mbit/s allow a chunk of four ranks every 6.6 ms. One came every 13 ms.
  after.tenants[0].max = after.rates[0].allocated = Rate{40'000'000};
  after.rates[0].bound = Bound::max;
  group().chunks = 76;
  group().received_bytes = after.rates[0].charged_bytes = 2'500'000;
  std::string expected = "policy 50%";
  SUBCASE("every rank wakes late") {}
  SUBCASE("one rank does") { group().ranks[2].waited_for_seconds = 0.98; }
  SUBCASE("which looks like a queue") { rail(0).queue_seconds = 0.005; }
  SUBCASE("the box does") { after.status.cores[0].starved_seconds = 0.9; }
  SUBCASE("and asks for results again") { rail(2).resent_results = 700; }
  SUBCASE("and stays a whole flight behind the others") {
    group().in_flight_limit = 29;
    group().late_ranks = {2};
    group().late_seconds = 0.38;
  }
  SUBCASE("but not if its packets are lost") {
    rail(2).lost_contributions = 700;
    expected = "loss gpu2 50%";
  }
  SUBCASE("nor if chunks pile up before a link") {
    rail(1).queue_seconds = 0.2;
    expected = "worker_link gpu1 50%";
  }
  SUBCASE("nor if a core has no time to spare") {
    after.status.cores[0].busy_seconds = 1.9;
    expected = "box_cores 50%";
  }
  SUBCASE("nor if a rank is later than any wake-up") {
    group().chunks = 8;
    after.rates[0].charged_bytes = 260'000;
    group().ranks[2].waited_for_seconds = 0.98;
    expected = "late_rank gpu2 50%";
  }
  SUBCASE("nor at half of a max so high that ranks send in bursts") {
    after.rates[0].allocated = Rate{6'400'000'000};
    group().chunks = 12'000;
    after.rates[0].charged_bytes = 400'000'000;
    expected = "job 50%";
  }
  CHECK(causes() == expected + ", job 50%");
}

TEST_CASE_FIXTURE(TwoReports, "where a queue stands tells which link is slower than it says") {
  rail(3).queue_seconds = 0.004;
  CHECK(causes() == "worker_link gpu3 50%, job 50%");
  rail(2).queue_seconds = 0.003;
  CHECK(causes() == "box_port p1 50%, job 50%");
  rail(0).queue_seconds = rail(1).queue_seconds = 0.003;
  CHECK(causes() == "network 50%, job 50%");
}

TEST_CASE_FIXTURE(TwoReports, "a core that waits for a CPU does not explain one slow rail") {
  after.status.cores[0].busy_seconds = 0.07;
  after.status.cores[0].starved_seconds = 0.8;
  for (uint32_t rank = 0; rank < 4; ++rank) rail(rank).round_trip_seconds = 0.004;
  CHECK(causes() == "box_cores 50%, job 50%");
  rail(1).round_trip_seconds = 0.06;
  CHECK(causes() == "worker_link gpu1 50%, job 50%");
}

TEST_CASE_FIXTURE(TwoReports, "loss beside a full link is only mentioned") {
  rail(1).resent_results = 120;
  CHECK(causes() == "loss gpu1 50%, job 50%");
  rail(0).rate = Rate{820'000'000};
  CHECK(causes() == "worker_link gpu0 50%, job 50%");
  CHECK(why().findings[0].evidence.back().starts_with("besides, eth0 of rank 1 (gpu1) lost 1.0%"));
}

TEST_CASE_FIXTURE(TwoReports, "a rank is late only if it stands out, and has no excuse") {
  group().ranks[2].late_start_seconds = 0.2;
  std::string expected = "job 50%, job 50%";
  SUBCASE("alone") { expected = "job 50%, job 40%, late_rank gpu2 10%"; }
  SUBCASE("in turns") {
    for (const int rank : {0, 1, 3}) group().ranks[rank].late_start_seconds = 0.15;
  }
  SUBCASE("behind a long path") {
    rail(2).round_trip_seconds = 0.02;
    expected = "worker_link gpu2 60%, job 40%";
  }
  CHECK(causes() == expected);
}

TEST_CASE_FIXTURE(TwoReports, "a long wait counts for the part that was measured") {
  SUBCASE("it goes on") {
    group().late_ranks = {3};
    group().late_seconds = 0.8;
  }
  SUBCASE("it began before") {
    before.jobs[0].late_ranks = {3};
    before.jobs[0].late_seconds = 5;
    group().ranks[3].late_start_seconds = 5.8;
  }
  CHECK(causes() == "job 50%, late_rank gpu3 40%, job 10%");
}

TEST_CASE_FIXTURE(TwoReports, "a job is explained by its busiest group") {
  for (Report* report : {&before, &after}) {
    JobReport idle = at_first().jobs[0];
    idle.group = 3;
    idle.age_seconds = report->jobs[0].age_seconds;
    report->jobs.insert(report->jobs.begin(), idle);
  }
  CHECK(why().group == 7);
  CHECK(why().groups == 2);
}

TEST_CASE_FIXTURE(TwoReports, "a job that is absent, ambiguous or gone gets an error") {
  CHECK_THROWS_WITH(why({"bert"}), doctest::Contains("the box has no job \"bert\""));
  before.jobs.push_back({.group = 9, .tenant = "speech", .job = "resnet"});
  CHECK_THROWS_WITH(why(), doctest::Contains("--tenant"));
  CHECK(why({"resnet", "vision"}).tenant == "vision");
  CHECK_THROWS_WITH(why({"resnet", "speech"}), doctest::Contains("ended"));
}

TEST_CASE_FIXTURE(TwoReports, "a host's name stays text") {
  group().ranks[2].host = "a\n\x1b[2J";
  rail(2).rate = kGigabit;
  group().streaming_seconds = 0.8;
  CHECK(describe(why()).find("rank 2 (a\\x0a\\x1b[2J) is full") != std::string::npos);
}
