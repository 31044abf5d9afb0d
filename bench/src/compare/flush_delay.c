/* Preloaded into stock ZooKeeper: every flush takes DELAY_US microseconds longer. */

#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int flush_slowly(long call, int fd) {
    struct timespec left = {DELAY_US / 1000000, DELAY_US % 1000000 * 1000L};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
    return (int)syscall(call, fd);
}

int fsync(int fd) { return flush_slowly(SYS_fsync, fd); }

int fdatasync(int fd) { return flush_slowly(SYS_fdatasync, fd); }
