#include "job.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <random>
#include <thread>

#include "base/text.hpp"
#include "base/units.hpp"
#include "errors.hpp"
#include "native.hpp"
#include "net/host/sysfs.hpp"
#include "placement.hpp"

namespace sumbox::mpi {
namespace {

// From these sizes the box gains over Open MPI. Where the CPU is the limit and not the link, that
// takes a tensor too large for the cache. MPI also lets the ranks of a reduce or a broadcast run
// ahead of each other, which the box makes up for only later.
constexpr int64_t kMinAllReduceBytes = 128 * kKiB;
constexpr int64_t kMinAllReduceBytesOnFastLinks = 2 * kMiB;
constexpr int64_t kMinRootedBytes = 4 * kMiB;

const Job* the_job = nullptr;

// A rank without this library would wait in MPI for a sum that the others wait for at the box.
// Later it could not be told from a slow one, but all ranks leave MPI_Init together. So each now
// expects a message from the one before it. The job cannot go on without it, since a message that
// was sent for nothing would be taken for one of the program's.
void call_roll(int rank, int size) {
  constexpr Duration kWarnAfter = 3s;
  constexpr Duration kAbortAfter = 60s;
  constexpr int kTag = 32749;
  const int before = (rank + size - 1) % size;
  std::array<MPI_Request, 2> requests{};
  PMPI_Irecv(nullptr, 0, MPI_BYTE, before, kTag, MPI_COMM_WORLD, &requests[0]);
  PMPI_Isend(nullptr, 0, MPI_BYTE, (rank + 1) % size, kTag, MPI_COMM_WORLD, &requests[1]);

  const std::string complaint = fmt::format(
      "rank {} seems to lack libsumbox_mpi.so, which rank {} ({}) has: preload it on every rank, "
      "and check that the file is on every server",
      before, rank, name_of_host());
  const Time start = std::chrono::steady_clock::now();
  for (int has_heard = 0; has_heard == 0; std::this_thread::sleep_for(50us)) {
    const Duration waited = std::chrono::steady_clock::now() - start;
    NATIVE(Test)(&requests[0], &has_heard, MPI_STATUS_IGNORE);
    if (has_heard == 0 && waited > kWarnAfter) warn(complaint);
    if (has_heard == 0 && waited > kAbortAfter) abort_job(complaint);
  }
  NATIVE(Wait)(&requests[1], MPI_STATUS_IGNORE);
  NATIVE(Barrier)(MPI_COMM_WORLD);  // nobody goes on while a rank is missed
}

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return trimmed(value == nullptr ? "" : value);
}

bool read_fallback() {
  const std::string_view text = variable("SUMBOX_FALLBACK");
  if (text.empty()) return false;
  if (const std::optional<bool> on = parse_switch(text)) return *on;
  abort_job(fmt::format("SUMBOX_FALLBACK is \"{}\": set it to 0 or 1", printable(text)));
}

// Negative if it is not set.
int64_t read_min_bytes() {
  const std::string_view text = variable("SUMBOX_MPI_MIN_BYTES");
  int64_t bytes = -1;
  if (text.empty()) return bytes;
  if (std::from_chars(text.begin(), text.end(), bytes).ptr == text.end() && bytes >= 0)
    return bytes;
  abort_job(fmt::format("SUMBOX_MPI_MIN_BYTES is \"{}\": set it to a number of bytes, like {}",
                        printable(text), kMinAllReduceBytes));
}

// MPI uses that by default, and then moves far more than a rank can over UDP.
bool has_rdma() {
  const std::filesystem::path devices = "/sys/class/infiniband";
  for (const std::string& device : sysfs::names_in(devices)) {
    const std::filesystem::path ports = devices / device / "ports";
    for (const std::string& port : sysfs::names_in(ports)) {
      if (sysfs::text_of(ports / port / "state").ends_with(" ACTIVE")) return true;
    }
  }
  return false;
}

// From the best for the box to the worst. On a fast link the CPU is the limit, and without jumbo
// frames a rank then spends more on its packets than TCP does.
enum Links : int64_t { kSlow, kFast, kFastWithSmallFrames };

// Any link that is up may be MPI's, and one that reports no rate, as in many a VM, may be fast.
Links links_of_server() {
  constexpr int64_t kFastMbit = 10'000;
  constexpr int64_t kStandardMtu = 1500;
  const std::filesystem::path nics = "/sys/class/net";
  bool has_slow = false;
  bool has_fast = false;
  for (const std::string& nic : sysfs::names_in(nics)) {
    const auto number = [&](const char* file) {
      return sysfs::number_in(nics / nic / file).value_or(0);
    };
    if (nic == "lo" || number("carrier") != 1) continue;
    const int64_t mbit = number("speed");
    const bool is_slow = mbit > 0 && mbit < kFastMbit;
    if (!is_slow && number("mtu") > kStandardMtu) return kFast;
    (is_slow ? has_slow : has_fast) = true;
  }
  if (has_fast) return kFastWithSmallFrames;
  return has_slow ? kSlow : kFast;
}

// Settings that cannot be read may have asked for force. So they count as that, and the first
// join, which fails too, tells every rank why.
sumbox_settings settings_for(const char* launch) {
  const sumbox_options options{.struct_size = sizeof options, .launch = launch};
  sumbox_settings settings{.struct_size = sizeof settings, .job = "", .launch = "", .force = 1};
  sumbox_get_settings(&options, &settings);
  return settings;
}

void agree_on_settings(Job& job) {
  std::random_device random;
  const std::string key =
      fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  sumbox_settings settings = settings_for(nullptr);
  if (*settings.launch == '\0') settings = settings_for(key.c_str());
  job.key = text_from(0, key, MPI_COMM_WORLD);
  job.name = text_from(0, settings.job, MPI_COMM_WORLD);
  job.launch = text_from(0, settings.launch, MPI_COMM_WORLD);
  job.reconnect_timeout_ms = settings.reconnect_timeout_ms;

  std::array<int64_t, 5> most{static_cast<int64_t>(settings.force), read_fallback() ? 1 : 0,
                              read_min_bytes(), has_rdma() ? 0 : 1, links_of_server()};
  NATIVE(Allreduce)(MPI_IN_PLACE, most.data(), most.size(), MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
  const auto [force, fallback, min_bytes, any_lacks_rdma, links] = most;
  job.force = force != 0;
  job.fallback = fallback != 0;
  if (job.force) return;

  const int64_t usual = links == kSlow ? kMinAllReduceBytes : kMinAllReduceBytesOnFastLinks;
  job.min_all_reduce_bytes = min_bytes < 0 ? usual : min_bytes;
  job.min_rooted_bytes = min_bytes < 0 ? kMinRootedBytes : min_bytes;
  // Between ranks that share a server they run as all-reduces, which cost the CPU more.
  job.rooted_need_own_servers = links != kSlow && min_bytes < 0;
  if (count_distinct(job.servers) < kFewestServers) {
    job.why_all_stay =
        fmt::format("the box gains nothing on fewer than {} servers (SUMBOX_FORCE=1 would use it)",
                    kFewestServers);
  } else if (any_lacks_rdma == 0 && min_bytes < 0) {
    job.why_all_stay = fmt::format(
        "every server has RDMA (SUMBOX_MPI_MIN_BYTES={} would use the box)", kMinRootedBytes);
  } else if (links == kFastWithSmallFrames && min_bytes < 0) {
    job.why_all_stay = fmt::format(
        "a server's fast links lack jumbo frames (SUMBOX_MPI_MIN_BYTES={} would use the box)",
        kMinRootedBytes);
  }
}

}  // namespace

// Errors are fatal here, since the program has had no chance to set a handler.
void begin_job() {
  int size = 0;
  PMPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size == 1) return;
  auto* const job = new Job;  // never destroyed, since MPI may be used from atexit
  PMPI_Comm_rank(MPI_COMM_WORLD, &job->rank);
  call_roll(job->rank, size);

  const uint64_t server = std::hash<std::string>()(name_of_host());
  job->servers.resize(size);
  PMPI_Allgather(&server, 1, MPI_UINT64_T, job->servers.data(), 1, MPI_UINT64_T, MPI_COMM_WORLD);
  agree_on_settings(*job);

  PMPI_Comm_dup(MPI_COMM_SELF, &job->self);
  PMPI_Comm_set_errhandler(job->self, MPI_ERRORS_RETURN);
  the_job = job;
}

void end_job() { the_job = nullptr; }

const Job* current_job() { return the_job; }

std::string name_of_host() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return printable(name.data());
}

std::string text_from(int root, std::string text, MPI_Comm comm) {
  int length = static_cast<int>(text.size());
  check(NATIVE(Bcast)(&length, 1, MPI_INT, root, comm));
  text.resize(length);
  check(NATIVE(Bcast)(text.data(), length, MPI_CHAR, root, comm));
  return text;
}

}  // namespace sumbox::mpi
