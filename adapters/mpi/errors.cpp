#include "errors.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <thread>

namespace sumbox::mpi {
namespace {

std::mutex texts_mutex;

// Before version 4.2, MPICH gives an unrelated text for a code that was added to one of its
// classes.
int error_class() {
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40200000
  static int added = 0;
  if (added == 0) PMPI_Add_error_class(&added);
  return added;
#else
  return MPI_ERR_OTHER;
#endif
}

// MPICH's launcher drops what it has not read when it hears of an abort, so this waits for it to
// read, for up to a second.
void say_before_abort(const std::string& text) {
  say(text);
  struct stat file {};
  if (fstat(STDERR_FILENO, &file) != 0 || !S_ISFIFO(file.st_mode)) return;
  for (int waited_ms = 0; waited_ms < 1000; ++waited_ms) {
    if (int unread = 0; ioctl(STDERR_FILENO, FIONREAD, &unread) != 0 || unread == 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

int error_code(const std::string& text) {
  static auto* const codes = new std::map<std::string, int>;  // MPI may be used from atexit
  const std::lock_guard lock(texts_mutex);
  const auto [entry, is_new] = codes->try_emplace(text, MPI_ERR_OTHER);
  if (!is_new) return entry->second;
  say_before_abort(text);  // MPI cuts the text short, and a fatal handler may not show it
  if (int code = 0; PMPI_Add_error_code(error_class(), &code) == MPI_SUCCESS) {
    PMPI_Add_error_string(code, ("sumbox: " + text).substr(0, MPI_MAX_ERROR_STRING - 2).c_str());
    entry->second = code;
  }
  return entry->second;
}

int raise_error(MPI_Comm comm, const std::string& text) {
  const int code = error_code(text);
  PMPI_Comm_call_errhandler(comm, code);
  return code;
}

void abort_job(const std::string& cause) {
  say_before_abort(cause);
  PMPI_Abort(MPI_COMM_WORLD, 1);
  std::abort();
}

void say(const std::string& text) { std::fprintf(stderr, "sumbox: %s\n", text.c_str()); }

void warn(const std::string& text) {
  static auto* const given = new std::set<std::string>;
  const std::lock_guard lock(texts_mutex);
  if (given->insert(text).second) say("warning: " + text);
}

}  // namespace sumbox::mpi
