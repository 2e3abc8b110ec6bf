#include "worker/runtime/local/join.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <fstream>

#include "worker/runtime/error.hpp"
#include "worker/runtime/local/local_group.hpp"
#include "worker/runtime/local/mailbox.hpp"
#include "worker/runtime/log.hpp"

namespace sumbox {
namespace {

// What each rank tells all others.
struct Introduction {
  std::array<char, 256> server{};  // empty if the rank will not share memory
  Mailbox::Address mailbox{};
  Nonce key{};  // rank 0's names the carriers
};

// Containers often share a host name or a kernel, but no abstract socket leaves its network
// namespace. Empty without /proc.
std::string name_this_server(const std::string& host) {
  std::string boot;
  struct stat network {};
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  if (boot.empty() || stat("/proc/thread-self/ns/net", &network) != 0) return "";
  return fmt::format("{} {} {} {}", boot, network.st_ino, getuid(), host);
}

// Every rank is inside its join and heard from, so this ends or the group fails.
void run_now(Group& group, const sumbox_collective& collective) {
  group.wait(group.post(collective), kNever);
}

std::vector<Introduction> introduce(Group& flat, const Settings& settings, const Mailbox& mailbox) {
  Introduction own{.mailbox = mailbox.address(), .key = fresh_nonce()};
  if (settings.may_share_memory) {
    name_this_server(settings.join.host).copy(own.server.data(), own.server.size());
  }
  std::vector<Introduction> all(settings.join.size);
  run_now(flat, {.input = &own,
                 .output = all.data(),
                 .count = sizeof own,
                 .kind = SUMBOX_ALL_GATHER,
                 .type = SUMBOX_UINT8});
  return all;
}

Blocks agree_on_blocks(const std::vector<Introduction>& all) {
  std::vector<std::string> servers;
  for (const Introduction& rank : all) {
    if (rank.server[0] == '\0') return {.ranks = static_cast<uint32_t>(all.size())};
    servers.emplace_back(rank.server.begin(), rank.server.end());
  }
  return find_blocks(servers);
}

std::unique_ptr<SharedRing> share_ring(Group& flat, const Blocks& blocks, uint32_t rank,
                                       const Mailbox& mailbox,
                                       const std::vector<Introduction>& all) {
  const uint32_t first = blocks.first_of(blocks.block_of(rank));
  const uint32_t members = blocks.members_of(blocks.block_of(rank));
  SharedRing::Files files;
  if (rank == first) {
    files = SharedRing::make_files(members);
    for (uint32_t i = 1; i < members; ++i) mailbox.send(all[first + i].mailbox, files);
  }
  // After this the files are in every mailbox, so nobody waits on a sender that may have died.
  run_now(flat, {.kind = SUMBOX_BARRIER});
  if (rank != first) files = mailbox.take();
  return std::make_unique<SharedRing>(std::move(files), members, rank - first);
}

std::vector<Carrier> connect_carriers(Settings settings, const Blocks& blocks, const Nonce& key) {
  const uint32_t rank = settings.join.rank;
  const uint32_t block = blocks.block_of(rank);
  settings.join.rank = block;
  settings.join.size = blocks.count();
  std::vector<Carrier> carriers;
  for (uint32_t slice = 0; blocks.count() > 1 && slice < blocks.slices(); ++slice) {
    if (blocks.carrier_of(block, slice) != rank) continue;
    settings.join.key = fmt::format("{:016x}{:016x} slice {}", key[0], key[1], slice);
    carriers.push_back({slice, std::make_unique<Group>(settings)});
  }
  return carriers;
}

}  // namespace

std::unique_ptr<Collectives> join_group(const Settings& settings) {
  auto flat = std::make_unique<Group>(settings);
  flat->join();
  if (!settings.local_first || settings.join.size == 1) return flat;

  Blocks blocks;
  std::unique_ptr<SharedRing> ring;
  std::vector<Carrier> carriers;
  try {
    const Mailbox mailbox;
    const std::vector<Introduction> all = introduce(*flat, settings, mailbox);
    blocks = agree_on_blocks(all);
    if (blocks.width > 1) {
      ring = share_ring(*flat, blocks, settings.join.rank, mailbox, all);
      carriers = connect_carriers(settings, blocks, all[0].key);
    }
  } catch (const WorkerError& error) {
    flat->fail({error.status, fmt::format("cannot combine locally (SUMBOX_LOCAL_REDUCE=0 turns "
                                          "that off): {}",
                                          error.what())});
    throw WorkerError(flat->progress().failure.value());  // the first cause, if it had one
  }
  if (settings.debug)
    log_line(
        fmt::format("rank {} combines locally in blocks of {}", settings.join.rank, blocks.width));
  if (!ring) {
    flat->restart_tickets();
    return flat;
  }
  auto group =
      std::make_unique<LocalGroup>(std::move(flat), blocks, std::move(ring), std::move(carriers));
  group->join();
  return group;
}

}  // namespace sumbox
