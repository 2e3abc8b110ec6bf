#include "worker/settings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>

#include "numeric/fold.hpp"
#include "protocol/rounding.hpp"
#include "worker/error.hpp"

namespace sumbox {
namespace {

constexpr const char* kSiteFile = "/etc/sumbox/worker.conf";
constexpr size_t kMaxFileBytes = 64 * kKiB;
constexpr uint16_t kDefaultPort = 7400;
constexpr Duration kDefaultJoinTimeout = 5min;

template <class... Arguments>
[[noreturn]] void reject(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw WorkerError(Status::invalid, fmt::format(format, std::forward<Arguments>(arguments)...));
}

std::string trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(kSpace) + 1 - first));
}

std::optional<std::string> from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional(trimmed(value)) : std::nullopt;
}

std::optional<uint64_t> parse_number(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::string read_small_file(const std::string& path, const char* role) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    reject("cannot read {} {}: {}", role, path, std::generic_category().message(errno));
  }
  text.resize(file.gcount());
  if (text.size() > kMaxFileBytes)
    reject("{} {} is over {}", role, path, size_to_string(kMaxFileBytes));
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

// The environment, over the site's file of NAME=value lines.
class Variables {
 public:
  Variables() {
    const std::optional<std::string> chosen = from_environment("SUMBOX_CONFIG");
    const std::string path = chosen.value_or(kSiteFile);
    if (!chosen && access(kSiteFile, F_OK) != 0) return;
    std::istringstream lines(read_small_file(path, "the worker's settings"));
    int number = 0;
    for (std::string line; std::getline(lines, line);) {
      ++number;
      line = trimmed(line);
      if (line.empty() || line.starts_with('#')) continue;
      const size_t equals = line.find('=');
      // The line is not shown, since it may hold a token.
      if (equals == std::string::npos || !line.starts_with("SUMBOX_")) {
        reject("{}:{}: expected a line like SUMBOX_ADDR=box:7400", path, number);
      }
      std::string value = trimmed(line.substr(equals + 1));
      if (value.size() >= 2 && (value[0] == '"' || value[0] == '\'') && value.back() == value[0]) {
        value = value.substr(1, value.size() - 2);
      }
      site_[trimmed(line.substr(0, equals))] = value;
    }
  }

  std::string get(const char* option, const char* name, const char* otherwise = "") const {
    if (option != nullptr) return option;
    return from_environment(name).value_or(from_site(name).value_or(otherwise));
  }

  // A token file in the environment outranks a token in the site's file.
  std::string token(const char* option) const {
    if (option != nullptr) return option;
    std::optional<std::string> token = from_environment("SUMBOX_TOKEN");
    if (!token && !from_environment("SUMBOX_TOKEN_FILE")) token = from_site("SUMBOX_TOKEN");
    if (token) return *token;
    const std::string path = get(nullptr, "SUMBOX_TOKEN_FILE");
    return path.empty() ? "" : trimmed(read_small_file(path, "SUMBOX_TOKEN_FILE"));
  }

  // NAME_3 is for the rank whose number on its server is 3, and NAME for those with none of their
  // own.
  std::string for_local_rank(const char* name) const {
    std::string own = name;
    for (const char* launcher : {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}) {
      const std::optional<std::string> rank = from_environment(launcher);
      if (rank && own == name) own = fmt::format("{}_{}", name, *rank);
    }
    if (const auto value = from_environment(own.c_str())) return *value;
    return from_environment(name).value_or(from_site(own.c_str()).value_or(get(nullptr, name)));
  }

 private:
  std::optional<std::string> from_site(const char* name) const {
    const auto found = site_.find(name);
    return found != site_.end() && !found->second.empty() ? std::optional(found->second)
                                                          : std::nullopt;
  }

  std::map<std::string, std::string> site_;
};

BoxName read_box(const std::string& address, const std::string& list) {
  const size_t colon = address.find(':');
  const auto port =
      colon == std::string::npos ? kDefaultPort : parse_number(address.substr(colon + 1));
  if (address.empty() || colon == 0 || !port || *port == 0 || *port > UINT16_MAX) {
    reject(
        "SUMBOX_ADDR is \"{}\": write a host name or IPv4 address and a port, like box:7400, with "
        "commas between boxes",
        list);
  }
  return {address.substr(0, colon), static_cast<uint16_t>(*port)};
}

std::vector<BoxName> read_boxes(const std::string& list) {
  if (list.empty()) reject("no box is named: set SUMBOX_ADDR to its host:port");
  std::vector<BoxName> boxes;
  std::istringstream addresses(list + ',');
  for (std::string address; std::getline(addresses, address, ',');) {
    if (boxes.size() == kMaxBoxes) reject("SUMBOX_ADDR may list {} boxes at most", kMaxBoxes);
    BoxName box = read_box(trimmed(address), list);
    if (std::ranges::count(boxes, box) > 0) reject("SUMBOX_ADDR lists {} twice", box.text());
    boxes.push_back(std::move(box));
  }
  return boxes;
}

Duration read_reconnect_timeout(const std::string& text) {
  const double most = seconds(kMaxJoinTimeout);
  double count = -1;
  const char* const end = text.data() + text.size();
  const bool is_number = std::from_chars(text.data(), end, count).ptr == end;
  const bool is_in_range = count >= 0 && count <= most;  // NaN is not
  if (!is_number || !is_in_range) {
    reject("SUMBOX_RECONNECT_TIMEOUT is \"{}\": set it to seconds, from 0 for no failover to {:g}",
           text, most);
  }
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(count));
}

std::pair<uint64_t, uint64_t> rank_and_size(const sumbox_options& options) {
  if (options.size != 0) return {options.rank, options.size};
  // torchrun first: under srun, Slurm's variables count nodes and not ranks.
  constexpr std::array<std::pair<const char*, const char*>, 3> kLaunchers = {
      {{"RANK", "WORLD_SIZE"},
       {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
       {"SLURM_PROCID", "SLURM_NTASKS"}}};
  for (const auto& [rank_name, size_name] : kLaunchers) {
    const std::string rank = from_environment(rank_name).value_or("");
    const std::string size = from_environment(size_name).value_or("");
    if (rank.empty() && size.empty()) continue;
    if (!parse_number(rank) || !parse_number(size)) {
      reject(R"({} is "{}" and {} is "{}": set both to numbers)", rank_name, rank, size_name, size);
    }
    return {*parse_number(rank), *parse_number(size)};
  }
  reject("this process has no rank: set RANK and WORLD_SIZE, or use torchrun, mpirun or srun");
}

std::string checked_name(std::string name, const char* role) {
  if (name.size() > kMaxNameBytes) {
    reject("{} has {} bytes, and may have {}", role, name.size(), kMaxNameBytes);
  }
  return name;
}

bool is_on(const std::string& value, const char* name) {
  if (value != "0" && value != "1") reject("{} is \"{}\": set it to 0 or 1", name, value);
  return value == "1";
}

Type wire_named(const std::string& name) {
  for (const Type wire : {Type::float32, Type::bfloat16, Type::float16}) {
    if (name == wire_name(wire)) return wire;
  }
  reject("SUMBOX_WIRE is \"{}\": set it to bf16 or fp16, or to fp32 for no rounding", name);
}

std::string host_name() {
  std::array<char, kMaxNameBytes> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

Settings read_settings(const sumbox_options& options) {
  const Variables variables;
  Settings settings;
  settings.boxes = read_boxes(variables.get(options.address, "SUMBOX_ADDR"));
  settings.reconnect_timeout =
      read_reconnect_timeout(variables.get(nullptr, "SUMBOX_RECONNECT_TIMEOUT", "60"));
  settings.token = variables.token(options.token);
  settings.ifname = variables.get(options.ifname, "SUMBOX_IFNAME");
  settings.wire = wire_named(variables.get(nullptr, "SUMBOX_WIRE", "fp32"));
  if (std::string nics = variables.for_local_rank("SUMBOX_DPDK"); nics != "0") {
    settings.dpdk_nics = std::move(nics);
  }
  settings.debug = variables.get(nullptr, "SUMBOX_DEBUG", "0") != "0";
  settings.local_first = is_on(std::to_string(options.local_first), "the option local_first");
  settings.may_share_memory =
      is_on(variables.get(nullptr, "SUMBOX_LOCAL_REDUCE", "1"), "SUMBOX_LOCAL_REDUCE");

  const auto [rank, size] = rank_and_size(options);
  if (size > kMaxRanks || rank >= size) {
    reject("there is no rank {} of {}: a group has 1 to {} ranks, counted from 0", rank, size,
           kMaxRanks);
  }
  int64_t timeout_ms = options.timeout_ms == 0 ? kDefaultJoinTimeout / 1ms : options.timeout_ms;
  if (timeout_ms < 0 || timeout_ms > kMaxJoinTimeout / 1ms) timeout_ms = kMaxJoinTimeout / 1ms;

  settings.join = {
      .tenant =
          checked_name(variables.get(options.tenant, "SUMBOX_TENANT", "default"), "SUMBOX_TENANT"),
      .job = checked_name(variables.get(options.job, "SUMBOX_JOB", "default"), "SUMBOX_JOB"),
      .key = checked_name(options.key != nullptr ? options.key : "", "the group's key"),
      .rank = static_cast<uint32_t>(rank),
      .size = static_cast<uint32_t>(size),
      .host = host_name(),
      .pid = static_cast<uint32_t>(getpid()),
      .timeout_ms = static_cast<uint64_t>(timeout_ms)};
  settings.join.launch = settings.join.job;
  return settings;
}

}  // namespace sumbox
