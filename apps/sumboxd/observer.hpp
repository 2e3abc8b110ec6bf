#pragma once

#include "control/admin/admin.hpp"
#include "control/explain/diagnosis.hpp"
#include "control/explain/metrics.hpp"
#include "control/explain/scrapes.hpp"
#include "control/line_server.hpp"

namespace sumbox {

// Answers those who watch the box: Prometheus, `top` and `why`. It runs on the control thread, and
// never makes it wait.
class Observer {
 public:
  // Throws a SetupError if it cannot listen at `metrics`.
  Observer(asio::io_context& io, std::optional<Endpoint> metrics, std::function<Report()> report);

  // They measure first, and then pass their line to `reply`.
  std::vector<AdminCommand> commands(const std::function<void(const std::string&)>& reply);
  // For a job's owner, who has proved to be of that tenant. `reply` gets an answer or a Failure.
  void explain(const message::Why& why, const std::function<void(const Message&)>& reply);

  void stop();

 private:
  void watch(Watches::Watch watch);
  LineServer::Handlers http_handlers();
  void schedule();

  std::function<Report()> report_;
  Watches watches_;
  Metrics metrics_;
  Scrapes scrapes_;
  std::optional<LineServer> http_;
  asio::steady_timer timer_;
};

}  // namespace sumbox
