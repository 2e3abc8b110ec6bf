#include "operator_desk.hpp"

#include <spdlog/spdlog.h>

#include <set>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "control/config/field.hpp"
#include "control/config/restart.hpp"
#include "supervisor.hpp"

namespace sumbox {
namespace {

std::vector<Rate> rates_of(const std::vector<PortCapacity>& ports) {
  std::vector<Rate> rates;
  rates.reserve(ports.size());
  for (const PortCapacity& port : ports) rates.push_back(port.rate);
  return rates;
}

std::string logged(std::string outcome) {
  spdlog::info("{}", printable(outcome));
  return outcome;
}

}  // namespace

OperatorDesk::OperatorDesk(std::filesystem::path file, Config& config, Controller& controller,
                           const std::vector<PortCapacity>& ports)
    : file_(std::move(file)),
      config_(config),
      controller_(controller),
      book_(config, rates_of(ports)) {
  publish();
}

void OperatorDesk::publish() {
  config_.tenants = book_.tenants();
  controller_.reconfigure();
}

void OperatorDesk::log_warnings() const {
  for (const std::string& warning : book_.warnings()) spdlog::warn("{}", printable(warning));
}

std::vector<AdminCommand> OperatorDesk::commands() {
  const auto reset_rate = [this](const Arguments& arguments) {
    std::string outcome = book_.reset(arguments.require("tenant"));
    publish();
    return logged(std::move(outcome));
  };
  return {admin_action("rate set", {"tenant", "weight", "min", "max"},
                       [this](const Arguments& arguments) { return set_rate(arguments); }),
          admin_action("rate reset", {"tenant"}, reset_rate),
          admin_action("job kill", {"job", "tenant"},
                       [this](const Arguments& arguments) { return kill(arguments); }),
          admin_action("reload", {}, [this](const Arguments&) { return reload(); }),
          admin_action("drain", {}, [this](const Arguments&) { return drain(true); }),
          admin_action("drain cancel", {}, [this](const Arguments&) { return drain(false); })};
}

std::string OperatorDesk::drain(bool is_draining) {
  controller_.set_draining(is_draining);
  return logged(is_draining ? "draining: new jobs are refused, and the others are asked to move"
                            : "not draining: jobs may join");
}

std::string OperatorDesk::set_rate(const Arguments& arguments) {
  std::string outcome = book_.set(arguments.require("tenant"), parse_rate_policy(arguments.given));
  publish();
  return logged(std::move(outcome));
}

std::string OperatorDesk::reload() {
  const supervisor::Reloading reloading;
  Config next = load_config(file_);
  std::string outcome = "reloaded the servers and " + book_.refile(std::move(next.tenants));
  config_.servers = std::move(next.servers);
  publish();
  if (const auto keys = keys_that_need_a_restart(config_, next); !keys.empty()) {
    outcome += fmt::format("; a restart is needed for {}", fmt::join(keys, ", "));
  }
  log_warnings();
  return logged(std::move(outcome));
}

void OperatorDesk::reload_on_signal() {
  try {
    reload();
  } catch (const SetupError& error) {
    spdlog::error("nothing was reloaded: {}", printable(error.what()));
  }
}

std::string OperatorDesk::kill(const Arguments& arguments) {
  const std::string& job = arguments.require("job");
  const std::optional<std::string> tenant = arguments.find("tenant");
  std::set<std::string> owners = controller_.tenants_with_job(job);
  if (tenant) std::erase_if(owners, [&](const std::string& owner) { return owner != *tenant; });
  if (owners.empty()) {
    throw SetupError(fmt::format("there is no job {}{}; sumboxctl jobs lists them", excerpt(job),
                                 tenant ? " of tenant " + excerpt(*tenant) : ""));
  }
  if (owners.size() > 1) {
    throw SetupError(fmt::format("tenants {} each have a job {}; choose one with --tenant",
                                 fmt::join(owners, ", "), excerpt(job)));
  }
  const size_t groups = controller_.kill_job(*owners.begin(), job);
  return logged(fmt::format("killed job {} of tenant {}: {} group{}", job, *owners.begin(), groups,
                            groups == 1 ? "" : "s"));
}

}  // namespace sumbox
