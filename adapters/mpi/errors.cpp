#include "errors.hpp"

#include <cstdio>
#include <map>
#include <mutex>
#include <set>

namespace sumbox::mpi {
namespace {

std::mutex texts_mutex;

int code_for(const std::string& text) {
  static auto* const codes = new std::map<std::string, int>;  // MPI may be used from atexit
  const std::lock_guard lock(texts_mutex);
  const auto [entry, is_new] = codes->try_emplace(text, MPI_ERR_OTHER);
  if (!is_new) return entry->second;
  // MPI cuts the text short, and a fatal handler may end the job before it is shown.
  std::fprintf(stderr, "%s\n", text.c_str());
  if (int code = 0; PMPI_Add_error_code(MPI_ERR_OTHER, &code) == MPI_SUCCESS) {
    PMPI_Add_error_string(code, text.substr(0, MPI_MAX_ERROR_STRING - 2).c_str());
    entry->second = code;
  }
  return entry->second;
}

}  // namespace

int raise_error(MPI_Comm comm, const std::string& text) {
  const int code = code_for("sumbox: " + text);
  PMPI_Comm_call_errhandler(comm, code);
  return code;
}

void warn(const std::string& text) {
  static auto* const given = new std::set<std::string>;
  const std::lock_guard lock(texts_mutex);
  if (given->insert(text).second) std::fprintf(stderr, "sumbox: warning: %s\n", text.c_str());
}

}  // namespace sumbox::mpi
