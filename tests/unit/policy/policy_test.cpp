#include <doctest/doctest.h>
#include <unistd.h>

#include <fstream>

#include "base/text_file.hpp"
#include "control/config/tenant_policies.hpp"
#include "tests/unit/config/topology.hpp"

namespace sumbox {
namespace {

namespace fs = std::filesystem;

// The sample topology on one port of 10 Gbit/s: vision has weight 2, min 1 and max 8 Gbit/s.
class PolicyBox {
 public:
  PolicyBox() {
    config.state_dir = folder_ / "state";
    restart();
  }
  ~PolicyBox() { fs::remove_all(folder_); }

  void restart(Rate port = {10'000'000'000}) { policies.emplace(config, std::vector{port}); }
  std::string set(const std::string& name, const std::map<std::string, std::string>& texts) {
    return policies->set(name, parse_rate_policy(texts));
  }
  Tenant tenant(size_t index = 0) const { return policies->tenants().at(index); }

  fs::path file(const std::string& suffix = "") const {
    return *config.state_dir / ("policy.yaml" + suffix);
  }
  std::string saved(const std::string& suffix = "") const {
    return read_text_file(file(suffix), kMiB);
  }
  void overwrite(const std::string& text) const {
    fs::create_directories(*config.state_dir);
    std::ofstream(file()) << text;
  }

  Config config = read(kTopology);
  std::optional<TenantPolicies> policies;

 private:
  fs::path folder_ = fs::temp_directory_path() / ("sumbox-policy-" + std::to_string(getpid()));
};

TEST_CASE("policy set by hand overrides the file key by key, until it is reset") {
  PolicyBox box;
  box.set("vision", {{"weight", "0.25"}});
  CHECK(box.set("vision", {{"max", "unlimited"}}) ==
        "tenant vision has weight 0.25, min 1 Gbit/s, max unlimited");
  box.restart();
  CHECK(box.tenant().weight == 0.25);
  CHECK(box.tenant().max.is_unlimited());

  Report report{.tenants = {{"vision", 0.25, {1'000'000'000}}, {"speech"}}};
  box.policies->complete(report);
  CHECK(report.tenants[0].max_source == "operator");
  CHECK(report.tenants[0].min_source == "file");
  CHECK(report.tenants[1].weight_source == "default");

  box.policies->reset("vision");
  box.restart();
  CHECK(box.policies->tenants() == box.config.tenants);
}

TEST_CASE("any name and any value comes back from the state file exactly") {
  for (const char* name : {"a\"b\\c", "null", "~", "1e3", "*x: {y}, #z", "視覚", "token"}) {
    PolicyBox box;
    box.config.tenants[0].name = name;
    box.restart({100'000'000'000'000});
    box.set(name, {{"weight", "1e6"}, {"min", "0"}, {"max", "99999999999999bit"}});
    box.set("speech", {{"weight", "0.1234567890123"}});
    const std::vector<Tenant> before = box.policies->tenants();
    box.restart({100'000'000'000'000});
    CHECK(box.policies->warnings().empty());
    CHECK(box.policies->tenants() == before);
  }
}

TEST_CASE("an impossible policy is refused with the reason, and changes nothing") {
  PolicyBox box;
  box.set("speech", {{"min", "2gbit"}});
  const std::string saved = box.saved();
  const std::vector<Tenant> before = box.policies->tenants();
  const auto refusal = [&](const char* name, const std::map<std::string, std::string>& texts) {
    return error_from([&] { box.set(name, texts); });
  };
  check_contains(refusal("vision", {{"min", "7.9gbit"}}), "9.9 Gbit/s, above the capacity of 9.8");
  check_contains(refusal("vision", {{"max", "500mbit"}}), "min, 1 Gbit/s, is above its max");
  check_contains(refusal("speech", {{"min", "2gbit"}, {"max", "1gbit"}}), "above max");
  check_contains(refusal("visoin", {{"weight", "2"}}), "did you mean vision?");
  check_contains(refusal("vision", {{"weight", "3"}, {"max", "10gbps"}}), "write gbit");
  check_contains(refusal("vision", {{"weight", "0"}}), "--weight");
  check_contains(refusal("vision", {{"weight", "nan"}}), "--weight");
  check_contains(refusal("vision", {{"max", "0"}}), "--max");
  check_contains(refusal("vision", {{"min", "unlimited"}}), "--min");
  check_contains(refusal("vision", {}), "at least one");
  check_contains(error_from([&] { box.policies->reset("nobody"); }), "unknown tenant");
  CHECK(box.policies->tenants() == before);
  CHECK(box.saved() == saved);
}

TEST_CASE("a policy that cannot be saved is refused") {
  PolicyBox box;
  fs::create_directories(box.config.state_dir->parent_path());
  std::ofstream(*box.config.state_dir) << "a file, where the folder should be";
  check_contains(error_from([&] { box.set("vision", {{"weight", "5"}}); }), "cannot save");
  CHECK(box.tenant().weight == 2);
}

TEST_CASE("without a state_dir the operator is told that a policy will not last") {
  PolicyBox box;
  box.config.state_dir.reset();
  box.restart();
  check_contains(box.set("vision", {{"weight", "5"}}), "until a restart");
  CHECK(box.tenant().weight == 5);
}

TEST_CASE("a state file that is cut short anywhere, or of a later version, is reported") {
  PolicyBox box;
  box.set("vision", {{"weight", "35"}});
  box.set("speech", {{"max", "1gbit"}});
  const std::string whole = box.saved();
  std::vector<std::string> damaged = {changed("version: 1", "version: 2", whole)};
  for (size_t size = 0; size + 1 < whole.size(); ++size) damaged.push_back(whole.substr(0, size));
  for (const std::string& text : damaged) {
    box.overwrite(text);
    box.restart();
    REQUIRE(box.policies->warnings().size() == 1);
    check_contains(box.policies->warnings()[0], box.file().native());
    CHECK(box.policies->tenants() == box.config.tenants);
    CHECK(box.saved() == text);
  }

  box.overwrite(whole);
  box.policies->reload(box.config.tenants);
  CHECK(box.policies->warnings().empty());
  CHECK(box.tenant().weight == 35);
}

TEST_CASE("saving never destroys a damaged file") {
  PolicyBox box;
  for (const std::string number : {"1", "2"}) {
    box.overwrite("garbage " + number);
    check_contains(box.set("vision", {{"weight", number}}), "damaged-" + number);
  }
  CHECK(box.saved(".damaged-1") == "garbage 1");
  CHECK(box.saved(".damaged-2") == "garbage 2");
  CHECK(box.policies->warnings().empty());
}

TEST_CASE("minimums that no longer fit after a restart can be mended step by step") {
  PolicyBox box;
  box.set("speech", {{"min", "8gbit"}});
  box.restart({1'000'000'000});
  check_contains(box.policies->warnings().at(0), "above the capacity");
  box.policies->reset("speech");
  box.set("vision", {{"min", "980mbit"}});
  CHECK(box.policies->warnings().empty());
}

TEST_CASE("a reload keeps what was set by hand, and refuses what would clash with it") {
  PolicyBox box;
  box.set("speech", {{"min", "8gbit"}});
  const auto reload = [&](const std::string& text) {
    return box.policies->reload(read(text).tenants);
  };
  check_contains(error_from([&] { reload(changed("min: 1gbit", "min: 3gbit")); }), "capacity");
  check_contains(error_from([&] { reload(changed("max_groups: 7", "max: 1gbit")); }),
                 "above its max");
  check_contains(error_from([&] {
                   reload(changed("token: hunter2", "", changed("auth: token", "auth: none")));
                 }),
                 "restart it to change control.auth");

  CHECK(reload(changed("hunter2", "hunter3")) == "tenants: 0 added, 1 changed, 0 removed");
  CHECK(box.tenant(1).token == "hunter3");
  CHECK(box.tenant(1).min == Rate{8'000'000'000});

  CHECK(reload(changed("speech", "text")) == "tenants: 1 added, 0 changed, 1 removed");
  check_contains(box.policies->warnings().at(0), "speech has policy set by hand");
  box.policies->reset("speech");
  CHECK(box.policies->warnings().empty());
}

TEST_CASE("without tokens, the tenants that are not listed can be given a policy as one") {
  PolicyBox box;
  box.config.require_token = false;
  box.restart();
  box.set("default", {{"max", "1gbit"}});
  CHECK(box.tenant(2).max == Rate{1'000'000'000});
}

TEST_CASE("a topology is refused if its own ports cannot carry its minimums") {
  const std::string rated = changed("device: 3B:00.1,", "device: 3B:00.1, rate: 1gbit,");
  CHECK(refusal_of(changed("max_groups: 7", "min: 9.78gbit", rated)) == "accepted");
  check_contains(refusal_of(changed("max_groups: 7", "min: 9.79gbit", rated)),
                 "tenants: the minimums add up to 10.79 Gbit/s");
}

TEST_CASE("the keys that need a restart are named, and only those") {
  const auto keys_after = [](std::string_view from, std::string_view to) {
    return keys_that_need_a_restart(read(kTopology), read(changed(from, to)));
  };
  using Keys = std::vector<std::string>;
  CHECK(keys_after("weight: 2", "weight: 3").empty());
  CHECK(keys_after("2.5gbit", "25gbit").empty());
  CHECK(keys_after("mtu: 9000", "<<: {mtu: 9000}  # as before").empty());
  CHECK(keys_after("mtu: 9000", "mtu: 1500") == Keys{"ports[0].mtu"});
  CHECK(keys_after("  memory: 1GiB\n", "") == Keys{"dataplane.memory"});
  CHECK(keys_after("[2, 3]", "[2, 4, 5]") == Keys{"dataplane.cores[1]", "dataplane.cores[2]"});
  CHECK(keys_after("servers:", "  - {name: p2, driver: socket, address: 198.18.2.1}\nservers:") ==
        Keys{"ports[2]"});
}

}  // namespace
}  // namespace sumbox
