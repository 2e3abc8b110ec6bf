#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "report/report.hpp"

namespace sumbox {

using Samples = std::vector<std::shared_ptr<const Report>>;  // oldest first

// Gathers reports over a stretch of time for the questions that need them, so that the control
// thread never waits. However many ask, it gathers at most ten a second, and they share them.
class Sampler {
 public:
  struct Request {
    std::optional<std::string> tenant;  // who asks, if not the operator
    Duration length{};
    size_t samples = 2;  // evenly spread, from the start to the end
    // A SetupError from either of these two ends the request, and goes to `refuse`.
    std::function<void(const Report&)> check_first = [](const Report&) {};
    std::function<void(const Samples&)> done;
    std::function<void(const std::string&)> refuse;
  };

  static constexpr Duration kShortest = 100ms;
  static constexpr Duration kLongest = 60s;
  static constexpr size_t kMaxOfOperators = 16;
  static constexpr size_t kMaxOfAllTenants = 16;
  static constexpr size_t kMaxOfATenant = 4;

  explicit Sampler(std::function<Report()> report) : report_(std::move(report)) {}

  void add(Request request);  // or refuses it, past a limit
  void refuse_all(const std::string& reason);
  void tick(Time now);
  Time deadline() const;

 private:
  struct Running {
    Request request;
    Samples taken;
    Time due = Time::min();

    bool take(const std::shared_ptr<const Report>& report, Time now);  // true once it has ended
  };

  std::function<Report()> report_;
  std::list<Running> running_;
  Time next_report_ = Time::min();
};

}  // namespace sumbox
