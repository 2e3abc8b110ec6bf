// Its error handler throws, as Boost.MPI's users expect. It makes a mistake in a blocking sum, in a
// nonblocking one, and in one that is left to MPI, and prints what it catches.
#include <mpi.h>

#include <array>
#include <cstdio>
#include <stdexcept>

namespace {

int throws = 0;

void throw_error(MPI_Comm* /*comm*/, int* code, ...) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(*code, text.data(), &length);
  ++throws;
  throw std::runtime_error(text.data());
}

void print_what_is_thrown(auto mistake) {
  try {
    mistake();
  } catch (const std::runtime_error& error) {
    std::printf("throw %d: %s\n", throws, error.what());
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_create_errhandler(throw_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);

  std::array<int, 2> values{};
  const int count = rank == 0 ? 1 : 2;
  print_what_is_thrown(
      [&] { MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, copy); });
  print_what_is_thrown([&] {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  });
  print_what_is_thrown(
      [&] { MPI_Allreduce(MPI_IN_PLACE, values.data(), 1, MPI_INT, MPI_OP_NULL, copy); });
  return MPI_Finalize();
}
