#include "adapters/nccl/net.hpp"

#include <fmt/core.h>

#include "adapters/nccl/errors.hpp"
#include "adapters/nccl/role.hpp"
#include "adapters/nccl/sockets/socket_net.hpp"
#include "worker/runtime/variables.hpp"

namespace sumbox::nccl {
namespace {

Result init_net(Logger logger);

Net& net_table() {
  static Net table{.name = role().net_name.c_str(), .init = init_net};
  return table;
}

// Many containers come with a plugin for hardware that the server lacks.
bool starts(const Net& carrier, Logger logger) {
  int devices = 0;
  return carrier.init(logger) == Result::success && carrier.devices(&devices) == Result::success &&
         devices > 0;
}

// NCCL starts a plugin again after its last communicator has gone, but this one stays loaded.
Result init_net(Logger logger) {
  set_logger(logger);
  static const Result result = guarded([&] {
    const Net* const carrier = role().carrier;
    const bool is_sites = carrier != nullptr && starts(*carrier, logger);
    if (carrier != nullptr && !is_sites && from_environment("NCCL_NET"))
      reject("NCCL_NET asks for the site's plugin, {}, which did not start", carrier->name);
    net_table() = is_sites ? *carrier : socket_net(role().devices);
    net_table().init = init_net;
    if (!is_sites) net_table().name = carrier == nullptr ? role().net_name.c_str() : "sumbox";
    inform(fmt::format("version {}; other traffic goes over {}", SUMBOX_VERSION_TEXT,
                       is_sites ? carrier->name : "the plugin's own sockets"));
  });
  return result;
}

}  // namespace

const Net& net() { return net_table(); }

}  // namespace sumbox::nccl
