#include "adapters/nccl/site_plugin.hpp"

#include <dlfcn.h>
#include <link.h>

#include "base/text.hpp"
#include "worker/runtime/variables.hpp"

namespace sumbox::nccl {

SitePlugin::SitePlugin(const std::string& file)
    : library_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  // A site may have linked NCCL's default name to this very library.
  link_map* map = nullptr;
  if (library_ != nullptr && dlinfo(library_, RTLD_DI_LINKMAP, &map) == 0 && map->l_ld == _DYNAMIC)
    library_ = nullptr;
}

SitePlugin SitePlugin::net() {
  const std::string name =
      from_environment("SUMBOX_SITE_NCCL_NET_PLUGIN").value_or("libnccl-net.so");
  if (lower_case(name) == "none") return {};
  const SitePlugin plugin(name);
  return plugin.library_ != nullptr ? plugin : SitePlugin("libnccl-net-" + name + ".so");
}

SitePlugin SitePlugin::tuner() { return SitePlugin("libnccl-tuner.so"); }

void* SitePlugin::find(const std::string& symbol) const {
  return library_ != nullptr ? dlsym(library_, symbol.c_str()) : nullptr;
}

bool SitePlugin::has(const std::string& table) const {
  constexpr int kLastVersion = 24;  // as in exports.cpp
  for (int version = 1; version <= kLastVersion; ++version) {
    if (find(table + "_v" + std::to_string(version)) != nullptr) return true;
  }
  return false;
}

}  // namespace sumbox::nccl
