/* Preloaded, it treats a process as the kernel treats an unprivileged one where
 * net.core.rmem_max has its usual value. That setting is global, so tests cannot change it. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef RMEM_MAX
#define RMEM_MAX 212992
#endif

static const int kUsualLimit = RMEM_MAX;

int setsockopt(int fd, int level, int optname, const void* optval, socklen_t optlen) {
  if (level == SOL_SOCKET && optname == SO_RCVBUFFORCE) {
    errno = EPERM;
    return -1;
  }
  if (level == SOL_SOCKET && optname == SO_RCVBUF && *(const int*)optval > kUsualLimit) {
    optval = &kUsualLimit;
  }
  return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}
