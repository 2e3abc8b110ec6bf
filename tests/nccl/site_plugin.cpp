// A site's own net plugin. SITE_PLUGIN=absent makes it find no hardware, SITE_PLUGIN=gpudirect
// makes it offer to send from a GPU's memory, and SITE_PLUGIN=fast makes it report 25 Gbit/s.
#include <cstdio>

#include "adapters/nccl/sockets/socket_net.hpp"
#include "worker/runtime/variables.hpp"

namespace sumbox::nccl {
namespace {

const Net& sockets() {
  static const auto* const devices = new std::vector<Device>(find_devices());
  static const Net table = socket_net(*devices);
  return table;
}

Net site_table() {
  Net table = sockets();
  table.name = "Site";
  table.init = [](Logger) {
    static int starts = 0;  // real ones may refuse a second start
    const bool works = from_environment("SITE_PLUGIN") != "absent" && ++starts == 1;
    return works ? Result::success : Result::system_error;
  };
  table.properties = [](int device, Properties* properties) {
    const Result result = sockets().properties(device, properties);
    if (from_environment("SITE_PLUGIN") == "gpudirect") properties->memory_kinds |= 2;
    if (from_environment("SITE_PLUGIN") == "fast") properties->mbit_per_s = 25'000;
    return result;
  };
  table.listen = [](int device, void* handle, void** listener) {
    std::fputs("the site's plugin listens\n", stderr);
    return sockets().listen(device, handle, listener);
  };
  return table;
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] Net ncclNetPlugin_v8 = site_table();
}

}  // namespace sumbox::nccl
