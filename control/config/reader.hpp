// The parts of the topology reader.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "control/config/config.hpp"
#include "control/config/section.hpp"

namespace sumbox {

inline constexpr size_t kMaxTenants = 1024;
inline constexpr uint32_t kMaxConnections = 1'000'000;

// Gives a token file's bytes, or throws a SetupError with the cause.
using TokenFileReader = std::function<std::string(const std::filesystem::path&)>;

// As load_config(). With a reader of its own, a fuzzer opens no files.
Config parse_config(std::string_view text, const std::filesystem::path& file,
                    const TokenFileReader& read_token);

// `config` has its control and dataplane settings by now.
std::vector<PortSettings> read_ports(const Field& list, const Config& config,
                                     const std::filesystem::path& folder);
std::vector<Tenant> read_tenants(const Field& list, const Config& config,
                                 const std::filesystem::path& folder,
                                 const TokenFileReader& read_token);

// Everything in the file but its tenants and servers. Going by the file and not by Config's fields,
// no key can be forgotten.
std::map<std::string, std::string> fixed_settings_of(const Section& top);

}  // namespace sumbox
