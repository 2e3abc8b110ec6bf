// The parts of the topology reader.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "control/config/config.hpp"
#include "control/config/field.hpp"

namespace sumbox {

inline constexpr size_t kMaxTenants = 1024;
inline constexpr uint32_t kMaxConnections = 1'000'000;

// Gives a token file's bytes, or throws a SetupError with the cause.
using TokenFileReader = std::function<std::string(const std::filesystem::path&)>;

// With a reader of its own, a fuzzer opens no files.
Config parse_config(std::string_view text, const std::filesystem::path& file,
                    const TokenFileReader& read_token);

// `config` has its control and dataplane settings by now.
std::vector<PortSettings> read_ports(const Field& list, const Config& config,
                                     const std::filesystem::path& folder);
std::vector<Tenant> read_tenants(const Field& list, const Config& config,
                                 const std::filesystem::path& folder,
                                 const TokenFileReader& read_token);

}  // namespace sumbox
