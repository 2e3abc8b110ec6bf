#pragma once

#include <filesystem>

#include "control/admin/admin.hpp"
#include "control/config/tenant_policies.hpp"
#include "control/groups/controller.hpp"

namespace sumbox {

// What an operator can change in a running box. After any command, carry out the controller's
// actions.
class AdminCommands {
 public:
  // `config` is the controller's, and was read from `file`. The saved policy is applied to it.
  AdminCommands(std::filesystem::path file, Config& config, Controller& controller,
                const std::vector<PortCapacity>& ports);

  std::vector<AdminCommand> commands();
  // Logs the outcome, since nobody waits for an answer to a signal.
  void reload_on_signal();
  void complete(Report& report) const { policies_.complete(report); }
  void log_warnings() const;

 private:
  std::string set_rate(const Arguments& arguments);
  std::string reload();
  std::string drain(bool is_draining);
  std::string kill(const Arguments& arguments);
  void publish();

  std::filesystem::path file_;
  Config& config_;
  Controller& controller_;
  TenantPolicies policies_;
};

}  // namespace sumbox
