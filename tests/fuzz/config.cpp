// Any bytes give a Config that keeps its rules, or a SetupError of one printable line.
#include "control/config/config.hpp"

#include <cstddef>
#include <cstdint>

#include "base/datagram.hpp"
#include "base/invariant.hpp"
#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "control/config/reader.hpp"
#include "protocol/limits.hpp"

namespace sumbox {
namespace {

// Opens nothing: a token file holds its own name.
std::string pretend_to_read(const std::filesystem::path& file) {
  if (file.extension() != ".token") throw SetupError("No such file or directory");
  return file.stem();
}

void check_rules(const Config& config) {
  ensure(!config.ports.empty() && config.ports.size() <= kMaxPorts, "the ports are counted");
  for (const PortSettings& port : config.ports) {
    ensure(port.mtu >= kMinMtu && port.mtu <= kMaxMtu, "the MTU is in range");
    ensure(port.udp_port > 0 && port.udp_port + config.cores.size() <= 65536, "the lanes fit");
    ensure(port.device.empty() == (port.driver == Driver::socket), "DPDK ports have devices");
  }
  for (const Tenant& tenant : config.tenants) {
    ensure(tenant.weight > 0 && tenant.min <= tenant.max, "the policy can be met");
    ensure(!config.require_token || !tenant.token.empty(), "every tenant has a token");
  }
}

}  // namespace
}  // namespace sumbox

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sumbox;
  try {
    check_rules(
        parse_config({reinterpret_cast<const char*>(data), size}, "box.yaml", pretend_to_read));
  } catch (const SetupError& error) {
    const std::string_view message = error.what();
    ensure(message.starts_with("box.yaml:"), "an error names the file");
    ensure(printable(message) == message, "an error is one printable line");
  }
  return 0;
}
