// All that NCCL finds with dlsym. Each symbol is an indirect function, so its address is worked out
// when NCCL asks: it is a table of sumbox's, or the site's own in any version, or null for none.
#include <string>

#include "adapters/nccl/collnet.hpp"
#include "adapters/nccl/net.hpp"
#include "adapters/nccl/role.hpp"
#include "adapters/nccl/tuner.hpp"

namespace sumbox::nccl {
namespace {

const void* resolve(const std::string& table, int version) {
  const Role& own = role();
  const std::string symbol = table + "_v" + std::to_string(version);
  const bool takes_part = own.usage != Usage::never;
  if (table == "ncclNetPlugin" && version > 8) note_recent_nccl();

  if (table == "ncclTunerPlugin") {
    const bool is_sites = own.usage == Usage::where_faster && own.site_tuner.has(table);
    return takes_part && !is_sites ? tuner(version) : own.site_tuner.find(symbol);
  }
  if (table == "ncclCollNetPlugin") {
    if (takes_part) return version == 8 ? &collnet() : nullptr;
    if (!own.site_uses_collnet) return nullptr;
  }
  if (table == "ncclNetPlugin" && takes_part) return version == 8 ? &net() : nullptr;
  return own.site_net.find(symbol);
}

}  // namespace
}  // namespace sumbox::nccl

using Symbol = void (*)();

#define EXPORT(table, version)                                                                  \
  Symbol resolve_##table##_v##version() {                                                       \
    return reinterpret_cast<Symbol>(const_cast<void*>(sumbox::nccl::resolve(#table, version))); \
  }                                                                                             \
  [[gnu::visibility("default"),                                                                 \
    gnu::ifunc("resolve_" #table "_v" #version)]] void table##_v##version();

// clang-format off
// With versions to spare, for a later NCCL and the site's plugin to agree on.
#define EXPORT_ALL_VERSIONS(t) \
  EXPORT(t, 1) EXPORT(t, 2) EXPORT(t, 3) EXPORT(t, 4) EXPORT(t, 5) EXPORT(t, 6) \
  EXPORT(t, 7) EXPORT(t, 8) EXPORT(t, 9) EXPORT(t, 10) EXPORT(t, 11) EXPORT(t, 12) \
  EXPORT(t, 13) EXPORT(t, 14) EXPORT(t, 15) EXPORT(t, 16) EXPORT(t, 17) EXPORT(t, 18) \
  EXPORT(t, 19) EXPORT(t, 20) EXPORT(t, 21) EXPORT(t, 22) EXPORT(t, 23) EXPORT(t, 24)
// clang-format on

extern "C" {
EXPORT_ALL_VERSIONS(ncclNetPlugin)
EXPORT_ALL_VERSIONS(ncclCollNetPlugin)
EXPORT_ALL_VERSIONS(ncclTunerPlugin)
// NCCL looks for these in the net plugin's library too.
EXPORT_ALL_VERSIONS(ncclGinPlugin)
EXPORT_ALL_VERSIONS(ncclRmaPlugin)
EXPORT_ALL_VERSIONS(ncclProfiler)
}
