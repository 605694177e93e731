// A Unix stream socket. A batch is one write. Mixed sizes go in packets, which keep their lengths.
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <unistd.h>

#define HAS_BATCHES
#define HAS_MIXED
#include "harness.h"

static int listener, connection = -1;
static char *buffer;

static const char *peer_open(void) {
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int type = job.mode == MIXED ? SOCK_SEQPACKET : SOCK_STREAM;
    require(chdir(job.dir) == 0);
    require(buffer = calloc(job.mode == BATCHES ? BATCH : 1, job.bytes));
    if (job.driver) {
        connection = socket(AF_UNIX, type, 0);
        require(connect(connection, (struct sockaddr *)&address, sizeof address) == 0);
    } else {
        listener = socket(AF_UNIX, type, 0);
        require(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    }
    static struct utsname kernel;
    uname(&kernel);
    return kernel.release;
}

static void peer_connect(void) {
    if (connection < 0) require((connection = accept(listener, NULL, NULL)) >= 0);
}

static void write_all(size_t bytes) { require(send(connection, buffer, bytes, 0) == (ssize_t)bytes); }

static void read_all(size_t bytes) {
    peer_connect();
    for (size_t done = 0; done < bytes;) {
        ssize_t got = recv(connection, buffer + done, bytes - done, job.sleeps ? 0 : MSG_DONTWAIT);
        require(got > 0 || (got < 0 && errno == EAGAIN));
        if (got > 0) done += got;
    }
}

static inline void peer_send(uint64_t value) {
    fill(buffer, value);
    write_all(job.bytes);
}

static inline uint64_t peer_receive(void) {
    read_all(job.bytes);
    return checked(buffer);
}

static inline void peer_send_mixed(uint64_t number) {
    fill_mixed(buffer, number);
    write_all(size_of(number));
}

static inline void peer_receive_mixed(uint64_t number) {
    ssize_t got;
    while ((got = recv(connection, buffer, job.bytes, MSG_DONTWAIT | MSG_TRUNC)) < 0) require(errno == EAGAIN);
    check_mixed(buffer, got, number);
}

static inline uint64_t peer_send_batch(uint64_t n) {
    for (uint64_t i = 0; i < n; i++) fill(buffer + i * job.bytes, ++sent);
    write_all(n * job.bytes);
    return n;
}

static inline uint64_t peer_receive_batch(uint64_t n) {
    read_all(n * job.bytes);
    for (uint64_t i = 0; i < n; i++) require(checked(buffer + i * job.bytes) == ++received);
    return n;
}

static void peer_close(void) {}
