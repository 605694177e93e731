// A named pipe each way, with one write and one blocking read for each message.
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "harness.h"

static int in, out;

// open_pipe opens both ends, so that it does not wait for the other side.
static int open_pipe(const char *name) {
    require(mkfifo(name, 0600) == 0 || errno == EEXIST);
    int file = open(name, O_RDWR);
    require(file >= 0);
    return file;
}

static const char *peer_open(void) {
    require(chdir(job.dir) == 0);
    in = open_pipe(job.driver ? "driver" : "echo");
    out = open_pipe(job.driver ? "echo" : "driver");
    static struct utsname kernel;
    uname(&kernel);
    return kernel.release;
}

static void peer_connect(void) {}

static inline void peer_send(uint64_t value) {
    uint64_t payload[WORDS];
    fill(payload, value);
    require(write(out, payload, sizeof payload) == sizeof payload);
}

static inline uint64_t peer_receive(void) {
    uint64_t payload[WORDS];
    require(read(in, payload, sizeof payload) == sizeof payload);
    return checked(payload);
}

static void peer_close(void) {}
