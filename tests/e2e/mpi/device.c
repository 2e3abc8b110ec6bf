/* It is linked before MPI, so it comes after the preloaded library. */
#define _GNU_SOURCE
#include "device.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <sys/mman.h>

enum { kBytes = 1 << 28 };

static char* device;
static char* view;
static size_t used;

void* device_allocate(size_t bytes) {
  if (!device) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    device = mmap(NULL, kBytes, PROT_NONE, flags, -1, 0);
    view = mmap(NULL, kBytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  }
  used += bytes;
  return device + used - bytes;
}

void* host_view(const void* pointer) {
  const uintptr_t offset = (uintptr_t)pointer - (uintptr_t)device;
  return device && offset < kBytes ? view + offset : (void*)pointer;
}

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

#define SENDRECV(name, Count)                                                                     \
  int name(const void* sendbuf, Count sendcount, MPI_Datatype sendtype, int dest, int sendtag,    \
           void* recvbuf, Count recvcount, MPI_Datatype recvtype, int source, int recvtag,        \
           MPI_Comm comm, MPI_Status* status) {                                                   \
    return NEXT(name)(host_view(sendbuf), sendcount, sendtype, dest, sendtag, host_view(recvbuf), \
                      recvcount, recvtype, source, recvtag, comm, status);                        \
  }

SENDRECV(PMPI_Sendrecv, int)
#if MPI_VERSION >= 4
SENDRECV(PMPI_Sendrecv_c, MPI_Count)
#endif

int PMPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm) {
  return NEXT(PMPI_Allreduce)(host_view(sendbuf), host_view(recvbuf), count, datatype, op, comm);
}
