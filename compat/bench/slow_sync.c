/* Preloaded into a process, this makes each of its syncs last at least SLOW_SYNC_NS nanoseconds,
   and counts them in the file that SLOW_SYNC_COUNTER names. A write is a sync too if it has
   RWF_DSYNC or RWF_SYNC, or if its file was opened with O_DSYNC or O_SYNC. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S 1000000000L

static long least_ns;
static uint64_t *counter;

__attribute__((constructor)) static void load(void) {
    least_ns = atol(getenv("SLOW_SYNC_NS"));
    int file = open(getenv("SLOW_SYNC_COUNTER"), O_RDWR);
    counter = mmap(NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (counter == MAP_FAILED) abort();
    close(file);
}

static void sleep_out(struct timespec began) {
    long ns = began.tv_nsec + least_ns;
    struct timespec end = {began.tv_sec + ns / NS_PER_S, ns % NS_PER_S};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) {}
    __atomic_add_fetch(counter, 1, __ATOMIC_RELAXED);
}

/* O_SYNC includes the bit of O_DSYNC. */
static int syncs_writes(int fd) {
    int flags = fcntl(fd, F_GETFL);
    return flags != -1 && flags & O_DSYNC;
}

#define SLOW(type, name, parameters, arguments, is_sync) \
    type name parameters {                               \
        static type (*real) parameters;                  \
        if (!real) real = dlsym(RTLD_NEXT, #name);       \
        if (!(is_sync)) return real arguments;           \
        struct timespec began;                           \
        clock_gettime(CLOCK_MONOTONIC, &began);          \
        type result = real arguments;                    \
        sleep_out(began);                                \
        return result;                                   \
    }

SLOW(int, fsync, (int fd), (fd), 1)
SLOW(int, fdatasync, (int fd), (fd), 1)
SLOW(ssize_t, write, (int fd, const void *data, size_t n), (fd, data, n), syncs_writes(fd))
SLOW(ssize_t, writev, (int fd, const struct iovec *parts, int n), (fd, parts, n), syncs_writes(fd))
/* Python is built with 64-bit file offsets, so it calls these three by their "64" names. */
SLOW(ssize_t, pwrite64, (int fd, const void *data, size_t n, off64_t at), (fd, data, n, at),
     syncs_writes(fd))
SLOW(ssize_t, pwritev64, (int fd, const struct iovec *parts, int n, off64_t at),
     (fd, parts, n, at), syncs_writes(fd))
SLOW(ssize_t, pwritev64v2, (int fd, const struct iovec *parts, int n, off64_t at, int flags),
     (fd, parts, n, at, flags), flags & (RWF_DSYNC | RWF_SYNC) || syncs_writes(fd))
