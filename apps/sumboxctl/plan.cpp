// sumboxctl plan, which needs no box.
#include <fmt/core.h>

#include <cmath>

#include "apps/sumboxctl/command.hpp"
#include "base/datagram.hpp"
#include "base/setup_error.hpp"
#include "control/config/quantity.hpp"
#include "protocol/limits.hpp"
#include "protocol/rank_threads.hpp"
#include "report/json/json.hpp"
#include "report/sizing/sizing.hpp"

namespace sumbox {
namespace {

template <class Parse>
auto plan_option(const Arguments& arguments, const std::string& name, const Parse& parse) {
  const std::optional<std::string> text = arguments.find(name);
  try {
    return text ? std::optional(parse(*text)) : std::nullopt;
  } catch (const SetupError& error) {
    throw UsageError(fmt::format("--{}: {}", name, error.what()));
  }
}

WorkerTransport parse_transport(std::string_view text) {
  if (text == "kernel") return WorkerTransport::kernel;
  if (text == "dpdk") return WorkerTransport::dpdk;
  throw SetupError("give kernel or dpdk");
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
  cluster.transport =
      plan_option(arguments, "transport", parse_transport).value_or(cluster.transport);
  cluster.threads = count("threads", 1, kMaxRankThreads);
  cluster.core = rate("core");
  cluster.thread = rate("thread-rate");
  cluster.pcie = rate("pcie");
  cluster.ring = rate("ring");
  cluster.round_trip = count("round-trip", 1, 1'000'000).value_or(cluster.round_trip / 1us) * 1us;
  return cluster;
}

std::string plan_as_text(const Cluster& cluster, const Sizing& sizing) {
  std::string text = sizing.verdict + "\n\n";
  text += format_table(
      {{"ports", fmt::format("{} of {}", sizing.ports, to_string(cluster.port))},
       {"cores", fmt::format("at least {}", sizing.cores)},
       {"memory",
        fmt::format("{}MiB for a window of {}; the jobs start with {}MiB",
                    sizing.memory_bytes / kMiB, sizing.window, sizing.least_memory_bytes / kMiB)},
       {"groups", fmt::format("{}, with {} connections", sizing.groups, sizing.connections)},
       {"all-reduce", fmt::format("at most {} of tensor, limited by the {}",
                                  to_string(sizing.speed), name_of(sizing.limit))},
       {"workers", fmt::format("at most {}, limited by their {}", to_string(sizing.worker_speed),
                               sizing.pcie_limits_workers ? "PCIe slots" : "threads")},
       {"a ring", fmt::format("at most {}", to_string(sizing.ring_speed))}},
      sizing.notes);
  text += "\nThis assumes that:\n";
  for (const std::string& assumption : sizing.assumptions) text += "- " + assumption + '\n';
  return text;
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
           {"--transport", "NAME", "How the workers send, kernel or dpdk: kernel"},
           {"--threads", "N", "A rank's threads for each group: as many as it would choose"},
           {"--thread-rate", "RATE", "What one such thread carries: as measured"},
           {"--pcie", "RATE", "A server's slot for a NIC or GPU, each way: nominal"},
           {"--ring", "RATE", "Your ring's measured speed: what the links allow"},
           {"--round-trip", "MICROSECONDS", "From a rank to the box and back: as measured"}},
          [](const Invocation& invocation) {
            const Cluster cluster = read_cluster(invocation.arguments);
            const Sizing sizing = size_box(cluster);
            print_out(invocation.style == Style::json
                          ? indented({{"version", kAdminVersion}, {"plan", sizing}})
                          : plan_as_text(cluster, sizing));
          }};
}

}  // namespace sumbox
