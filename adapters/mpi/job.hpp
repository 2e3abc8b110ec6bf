// What all ranks of MPI_COMM_WORLD agree on in MPI_Init, so that each can later route a call alone.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sumbox::mpi {

struct Job {
  int rank = 0;
  std::string name;
  std::string launch;
  std::string key;  // random, so it keeps the job's groups from all others, whatever the launcher
  int64_t reconnect_timeout_ms = 0;
  bool force = false;
  bool fallback = false;
  int64_t min_all_reduce_bytes = 0;
  int64_t min_rooted_bytes = 0;             // for a reduce or a broadcast
  bool rooted_need_own_servers = false;     // those stay with MPI if ranks share a server
  std::vector<uint64_t> servers;            // for each rank, a hash of its host's name
  std::optional<std::string> why_all_stay;  // with MPI. Then no call needs a second look
  MPI_Comm self = MPI_COMM_NULL;  // a private copy of MPI_COMM_SELF, which returns its errors
};

// Collective, and the first use of MPI. It ends the job if a rank lacks this library.
void begin_job();
void end_job();

// Null outside MPI_Init and MPI_Finalize, as in a program that has only sessions.
const Job* current_job();

std::string name_of_host();

// Collective: the root's text.
std::string text_from(int root, std::string text, MPI_Comm comm);

}  // namespace sumbox::mpi
