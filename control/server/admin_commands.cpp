#include "control/server/admin_commands.hpp"

#include <spdlog/spdlog.h>

#include <set>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "control/config/field.hpp"
#include "control/server/systemd.hpp"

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

AdminCommands::AdminCommands(std::filesystem::path file, Config& config, Controller& controller,
                             const std::vector<PortCapacity>& ports)
    : file_(std::move(file)),
      config_(config),
      controller_(controller),
      policies_(config, rates_of(ports)) {
  publish();
}

void AdminCommands::publish() {
  config_.tenants = policies_.tenants();
  controller_.reconfigure();
}

void AdminCommands::log_warnings() const {
  for (const std::string& warning : policies_.warnings()) spdlog::warn("{}", printable(warning));
}

std::vector<AdminCommand> AdminCommands::commands() {
  const auto reset_rate = [this](const Arguments& arguments) {
    std::string outcome = policies_.reset(arguments.require("tenant"));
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

std::string AdminCommands::drain(bool is_draining) {
  controller_.set_draining(is_draining);
  return logged(is_draining ? "draining: new jobs are refused, and the others are asked to move"
                            : "not draining: jobs may join");
}

std::string AdminCommands::set_rate(const Arguments& arguments) {
  std::string outcome =
      policies_.set(arguments.require("tenant"), parse_rate_policy(arguments.given));
  publish();
  return logged(std::move(outcome));
}

std::string AdminCommands::reload() {
  const systemd::Reloading reloading;
  Config next = load_config(file_);
  std::string outcome = "reloaded the servers and " + policies_.reload(std::move(next.tenants));
  config_.servers = std::move(next.servers);
  publish();
  if (const auto keys = keys_that_need_a_restart(config_, next); !keys.empty()) {
    outcome += fmt::format("; a restart is needed for {}", fmt::join(keys, ", "));
  }
  log_warnings();
  return logged(std::move(outcome));
}

void AdminCommands::reload_on_signal() {
  try {
    reload();
  } catch (const SetupError& error) {
    spdlog::error("nothing was reloaded: {}", printable(error.what()));
  }
}

std::string AdminCommands::kill(const Arguments& arguments) {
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
