#pragma once

#include <string>

namespace sumbox::nccl {

// A library that NCCL would have loaded, were it not for this one. It is never unloaded.
class SitePlugin {
 public:
  static SitePlugin net();
  static SitePlugin tuner();

  SitePlugin() = default;

  // Null if there is no such library, or it lacks the symbol.
  void* find(const std::string& symbol) const;
  // Whether it has any version of "ncclNetPlugin", for instance.
  bool has(const std::string& table) const;

 private:
  explicit SitePlugin(const std::string& file);

  void* library_ = nullptr;
};

}  // namespace sumbox::nccl
