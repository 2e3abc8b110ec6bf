#include "protocol/messages.hpp"

#include <algorithm>
#include <array>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>

#include "protocol/wire.hpp"

namespace sumbox {
namespace {

using Json = nlohmann::json;

// In the order of the Message variant.
constexpr std::array<std::string_view, std::variant_size_v<Message>> kMessageNames = {
    "challenge",   "join",   "welcome", "ready", "start", "heartbeat",
    "leave",       "closed", "failure", "rail",  "move",  "why",
    "explanation", "deal",   "replay",  "drain", "window"};

// Marks a field that has a default, as every field that a later version adds must.
constexpr bool kOptional = true;

// Each message lists its fields once, for both writing and reading.
void fields(message::Challenge& m, auto&& field) {
  field("min_version", m.min_version);
  field("max_version", m.max_version);
  field("nonce", m.nonce);
}
void fields(message::SliceOf& m, auto&& field) {
  field("ranks", m.ranks);
  field("block_width", m.block_width);
  field("slice", m.slice);
}
void fields(message::Join& m, auto&& field) {
  field("version", m.version);
  field("tenant", m.tenant);
  field("job", m.job);
  field("key", m.key);
  field("rank", m.rank);
  field("size", m.size);
  field("host", m.host);
  field("pid", m.pid);
  field("timeout_ms", m.timeout_ms);
  field("proof", m.proof);
  field("nonce", m.nonce, kOptional);
  field("stalled", m.stalled, kOptional);
  field("launch", m.launch, kOptional);
  field("attempt", m.attempt, kOptional);
  field("rejoins", m.rejoins, kOptional);
  field("rank_timeout_ms", m.rank_timeout_ms, kOptional);
  field("slice_of", m.slice_of, kOptional);
}
void fields(message::PortOffer& m, auto&& field) {
  field("address", m.address);
  field("udp_port", m.udp_port);
  field("mtu", m.mtu);
  field("multicast", m.multicast);
  field("dscp", m.dscp);
  field("rate", m.rate);
}
void fields(message::Welcome& m, auto&& field) {
  field("group", m.group);
  field("epoch", m.epoch);
  field("cookie", m.cookie);
  field("lanes", m.lanes);
  field("ports", m.ports);
  field("key", m.key);
}
void fields(message::RailState& m, auto&& field) {
  field("index", m.index);
  field("nic", m.nic);
  field("address", m.address);
  field("rate", m.rate);
  field("paths", m.paths);
  field("port", m.port);
  field("up", m.up);
  field("reaches", m.reaches);
}
void fields(message::Move& m, auto&& field) {
  field("rail", m.rail);
  field("port", m.port);
}
void fields(message::Ready& m, auto&& field) {
  field("chunk_bytes", m.chunk_bytes);
  field("max_in_flight", m.max_in_flight);
}
void fields(message::Start& m, auto&& field) {
  field("chunk_bytes", m.chunk_bytes);
  field("window", m.window);
  field("run", m.run);
  field("limit", m.limit);
  field("spacing_ns", m.spacing_ns);
  field("hosts", m.hosts);
  field("roll", m.members_id);
  field("capacity_mbit", m.capacity_mbit);
  field("check", m.check);
}
void fields(message::Assignment& m, auto&& field) {
  field("round", m.round);
  field("part", m.shard);
  field("window", m.window);
  field("weights", m.weights);
}
void fields(message::Replay& m, auto&& field) { field("from", m.from); }
void fields(message::Drain& m, auto&& field) { field("on", m.on); }
void fields(message::Heartbeat& m, auto&& field) {
  field("completed", m.completed);
  field("gathered", m.gathered, kOptional);
  field("acknowledged", m.acknowledged, kOptional);
  field("busy", m.busy, kOptional);
}
void fields(message::Window& m, auto&& field) {
  field("window", m.window);
  field("completed", m.completed);
}
void fields(message::Leave& m, auto&& field) {
  field("rank", m.rank);
  field("posted", m.posted);
  field("settled", m.settled, kOptional);
}
void fields(message::Closed&, auto&&) {}
void fields(message::Why& m, auto&& field) {
  field("version", m.version);
  field("tenant", m.tenant);
  field("job", m.job);
  field("measure_ms", m.measure_ms);
  field("proof", m.proof);
}
void fields(message::Explanation& m, auto&& field) {
  field("text", m.text);
  field("json", m.json);
}
void fields(Failure& m, auto&& field) {
  field("status", m.status);
  field("text", m.text);
  field("final", m.final, kOptional);
  field("cause", m.cause, kOptional);
  field("rank", m.rank, kOptional);
}

template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;

template <class T>
Json to_json_value(T& value) {
  if constexpr (std::same_as<T, Ipv4>) {
    return to_string(value);
  } else if constexpr (std::is_scalar_v<T> || std::same_as<T, std::string>) {
    return value;
  } else if constexpr (List<T>) {
    Json list = Json::array();
    for (auto& item : value) list.push_back(to_json_value(item));
    return list;
  } else {
    Json object = Json::object();
    fields(value, [&](const char* name, auto& field, bool /*is_optional*/ = false) {
      object[name] = to_json_value(field);
    });
    return object;
  }
}

bool is_known(Status status) { return status > Status::ok && status <= Status::system; }
bool is_known(Failure::Cause /*cause*/) { return true; }  // a later version's acts as `other`

// False for a value of the wrong type or range, which the library's own getters would narrow.
template <class T>
bool from_json_value(const Json& json, T& value) {
  if constexpr (std::same_as<T, Ipv4>) {
    const auto address = json.is_string() ? parse_ipv4(json.get<std::string>()) : std::nullopt;
    value = address.value_or(Ipv4{});
    return address.has_value();
  } else if constexpr (std::is_enum_v<T>) {
    uint8_t number = 0;
    const bool is_number = from_json_value(json, number);
    value = T{number};
    return is_number && is_known(value);
  } else if constexpr (std::same_as<T, bool>) {
    value = json == true;
    return json.is_boolean();
  } else if constexpr (std::unsigned_integral<T>) {
    if (!json.is_number_unsigned()) return false;
    value = json.get<T>();
    return json.get<uint64_t>() <= std::numeric_limits<T>::max();
  } else if constexpr (std::same_as<T, std::string>) {
    if (json.is_string()) value = json.get<std::string>();
    return json.is_string();
  } else if constexpr (List<T>) {
    return json.is_array() && std::all_of(json.begin(), json.end(), [&](const Json& item) {
             return from_json_value(item, value.emplace_back());
           });
  } else {
    bool valid = json.is_object();
    fields(value, [&](const char* name, auto& field, bool is_optional = false) {
      valid = valid && (json.contains(name) ? from_json_value(json[name], field) : is_optional);
    });
    return valid;
  }
}

template <size_t Index = 0>
std::optional<Message> read_message(std::string_view type, const Json& json) {
  if constexpr (Index < kMessageNames.size()) {
    if (type != kMessageNames[Index]) return read_message<Index + 1>(type, json);
    std::variant_alternative_t<Index, Message> message;
    if (from_json_value(json, message)) return message;
  }
  return std::nullopt;
}

}  // namespace

bool is_useful_window(uint32_t window, uint32_t chunk_bytes) {
  return window <= Shape::kMaxWindow && uint64_t{window} * chunk_bytes <= 9 * kMiB;
}

bool message::Assignment::is_valid(uint32_t chunk_bytes) const {
  return round > 0 && shard < weights.size() && weights.size() <= kMaxBoxes &&
         std::ranges::count(weights, 0U) == 0 && std::has_single_bit(window) &&
         window >= Shape::kMinWindow && is_useful_window(window, chunk_bytes);
}

std::string encode(const Message& message) {
  Json json = std::visit([](auto copy) { return to_json_value(copy); }, message);
  json["type"] = kMessageNames[message.index()];
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string encode_note(Message message) {
  std::string line = encode(message);
  for (auto* failure = std::get_if<Failure>(&message);
       failure != nullptr && line.size() > kMaxNoteBytes; line = encode(message)) {
    failure->text.resize(std::min(failure->text.size() * 7 / 8, kMaxNoteBytes));
  }
  return line;
}

std::optional<Message> decode(std::string_view line) {
  const Json json = Json::parse(line, nullptr, false);
  std::string type;
  if (!json.contains("type") || !from_json_value(json["type"], type)) return std::nullopt;
  return read_message(type, json);
}

}  // namespace sumbox
