// sumboxctl plan, which needs no box.
#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "apps/sumboxctl/command.hpp"
#include "base/datagram.hpp"
#include "base/port_settings.hpp"
#include "base/setup_error.hpp"
#include "control/config/quantity.hpp"
#include "report/sizing/sizing.hpp"

namespace sumbox {
namespace {

constexpr double kLeastGain = 1.05;  // less is within what the measurements vary by
constexpr std::array kLimitNames = {"links", "ports", "cores", "window"};

template <class Parse>
auto plan_option(const Arguments& arguments, const std::string& name, const Parse& parse) {
  const std::optional<std::string> text = arguments.find(name);
  try {
    return text ? std::optional(parse(*text)) : std::nullopt;
  } catch (const SetupError& error) {
    throw UsageError(fmt::format("--{}: {}", name, error.what()));
  }
}

Cluster read_cluster(const Arguments& arguments) {
  const auto count = [&](const char* name, uint32_t least, uint32_t most) {
    return plan_option(arguments, name, [&](std::string_view text) {
      const double number = parse_number(text);
      if (number >= least && number <= most && number == std::floor(number)) {
        return static_cast<uint32_t>(number);
      }
      throw SetupError(fmt::format("give a whole number from {} to {}", least, most));
    });
  };
  const auto rate = [&](const char* name) {
    return plan_option(arguments, name, [](std::string_view text) {
      const Rate given = parse_rate(text);
      if (given >= Rate{1'000'000} && given <= Rate{10'000'000'000'000}) return given;
      throw SetupError("give a rate from 1mbit to 10tbit");
    });
  };
  const std::optional<uint32_t> servers = count("servers", 2, 4096);
  const std::optional<Rate> link = rate("link");
  if (!servers || !link) throw UsageError("give --servers and --link, as in 16 and 100gbit");

  Cluster cluster{.servers = *servers, .link = *link, .port = rate("port").value_or(*link)};
  cluster.nics = count("nics", 1, 16).value_or(cluster.nics);
  cluster.ranks_per_server = count("ranks-per-server", 1, 64).value_or(cluster.ranks_per_server);
  cluster.jobs = count("jobs", 1, 2048).value_or(cluster.jobs);
  cluster.ports = count("ports", 1, kMaxPorts);
  cluster.mtu = count("mtu", kMinMtu, kMaxMtu).value_or(cluster.mtu);
  cluster.core = rate("core").value_or(cluster.core);
  cluster.round_trip = count("round-trip", 1, 1'000'000).value_or(cluster.round_trip / 1us) * 1us;
  return cluster;
}

std::string verdict_on(const Cluster& cluster, const Sizing& sizing) {
  if (sizing.gain() >= kLeastGain) {
    return fmt::format("Large all-reduces can be {:.2f} times as fast as a ring's.", sizing.gain());
  }
  if (cluster.servers / cluster.jobs == 2) {
    return "There is no gain: between two servers a ring sends one copy too.";
  }
  if (sizing.copies > 1) {
    return fmt::format(
        "There is no gain: each server sends {} copies; give it a power of two of "
        "ranks.",
        sizing.copies);
  }
  if (sizing.limit == Sizing::Limit::window) {
    return "There is no gain: a group has too little in flight for this link and round trip.";
  }
  return fmt::format("There is no gain: the box's {} take in too little of what the servers send.",
                     sizing.limit == Sizing::Limit::cores ? "cores" : "ports");
}

std::vector<std::string> notes_on(const Cluster& cluster, const Sizing& sizing) {
  std::vector<std::string> notes;
  if (sizing.ports < sizing.ports_needed) {
    notes.push_back(fmt::format("The links need {} such ports, and a box takes up to {}.",
                                sizing.ports_needed, kMaxPorts));
  }
  if (cluster.port < cluster.link) {
    notes.emplace_back("A NIC sends to one port, so it goes no faster than a port.");
  }
  if (sizing.cores < sizing.cores_needed) {
    notes.push_back(fmt::format("The ports need {} such cores, and a box takes up to {}.",
                                sizing.cores_needed, kMaxLanes));
  }
  notes.emplace_back("A lone all-gather or reduce-scatter gains nothing.");
  return notes;
}

std::vector<std::string> assumptions_of(const Cluster& cluster) {
  return {
      fmt::format("a core handles {} of input{}", to_string(cluster.core),
                  cluster.core != kMeasuredCoreRate
                      ? ""
                      : ", as measured with 8 KiB packets over memif on a Zen 3 core"),
      fmt::format("a round trip takes {} us{}", cluster.round_trip / 1us,
                  cluster.round_trip != kMeasuredRoundTrip ? "" : ", as measured on virtual links"),
      fmt::format("the MTU is {}, no packet is lost, and the ring wastes none of its links",
                  cluster.mtu),
      "memory, PCIe and the workers keep up; no physical NIC has been measured"};
}

std::string plan_as_text(const Cluster& cluster, const Sizing& sizing) {
  std::string text = verdict_on(cluster, sizing) + "\n\n";
  text += with_notes(
      {{"ports", fmt::format("{} of {}", sizing.ports, to_string(cluster.port))},
       {"cores", fmt::format("at least {}", sizing.cores)},
       {"memory", fmt::format("{}MiB for the widest window, {}; the jobs start with {}MiB",
                              sizing.memory / kMiB, sizing.window, sizing.least_memory / kMiB)},
       {"groups", fmt::format("{}, with {} connections", sizing.groups, sizing.connections)},
       {"all-reduce",
        fmt::format("at most {} of tensor, limited by the {}", to_string(sizing.speed),
                    kLimitNames[static_cast<size_t>(sizing.limit)])},
       {"a ring", fmt::format("at most {}", to_string(sizing.ring_speed))}},
      notes_on(cluster, sizing));
  text += "\nThis assumes that:\n";
  for (const std::string& assumption : assumptions_of(cluster)) text += "- " + assumption + '\n';
  return text;
}

std::string plan_as_json(const Cluster& cluster, const Sizing& sizing) {
  Json json;
  json["version"] = kAdminVersion;
  Json& plan = json["plan"];
  plan["verdict"] = verdict_on(cluster, sizing);
  plan["gain"] = sizing.gain();
  plan["limit"] = kLimitNames[static_cast<size_t>(sizing.limit)];
  plan["ports"] = sizing.ports;
  plan["ports_needed"] = sizing.ports_needed;
  plan["cores"] = sizing.cores;
  plan["cores_needed"] = sizing.cores_needed;
  plan["memory_bytes"] = sizing.memory;
  plan["least_memory_bytes"] = sizing.least_memory;
  plan["window"] = sizing.window;
  plan["groups"] = sizing.groups;
  plan["connections"] = sizing.connections;
  plan["speed_bits_per_second"] = sizing.speed.bits_per_second;
  plan["ring_bits_per_second"] = sizing.ring_speed.bits_per_second;
  plan["notes"] = notes_on(cluster, sizing);
  plan["assumptions"] = assumptions_of(cluster);
  return json.dump(2) + '\n';
}

}  // namespace

Command plan_command() {
  return {"plan",
          "What box a cluster needs, and its gain over a ring",
          {{"--servers", "N", "How many servers there are"},
           {"--link", "RATE", "The rate of each server's NIC"},
           {"--nics", "N", "NICs in each server: 1"},
           {"--ranks-per-server", "N", "Ranks on each server: 1"},
           {"--jobs", "N", "Jobs side by side, on equal numbers of servers: 1"},
           {"--port", "RATE", "The rate of each box port: that of a link"},
           {"--ports", "N", "The box's ports: as many as the links need"},
           {"--mtu", "BYTES", "The MTU of every link: 9000"},
           {"--core", "RATE", "The input that one core handles: as measured"},
           {"--round-trip", "MICROSECONDS", "From a rank to the box and back: as measured"}},
          [](const Invocation& invocation) {
            const Cluster cluster = read_cluster(invocation.arguments);
            const auto present = invocation.style == Style::json ? plan_as_json : plan_as_text;
            print_out(present(cluster, size_box(cluster)));
          }};
}

}  // namespace sumbox
