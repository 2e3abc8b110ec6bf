/* Preloaded into MPICH's launcher, which would give each rank a session of its own.
 *
 * Linux schedules each session as a group (autogroup), and sched_yield() gives way only within the
 * group. A waiting rank would so keep its core from the rank that it waits for, and a small sum
 * would take milliseconds. The launcher needs only a process group, to which it sends signals. */
#include <unistd.h>

pid_t setsid(void) { return setpgid(0, 0) == 0 ? getpid() : -1; }
