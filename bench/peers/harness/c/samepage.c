// samepage's C library. The variant "crossing" times a call that only enters Go and returns.
#include <samepage.h>

#define HAS_BATCHES
#define HAS_MIXED
#include "harness.h"

static sp_session session;
static sp_publisher publisher;
static sp_subscriber subscriber;
static sp_loan next;
static sp_sample held;
static bool crossing;
static uint64_t crossings;

static const char *peer_open(void) {
    // Only a keyed stream has keys, and not its answer.
    const char *there = job.mode == KEYED ? "echo/**" : "echo", *back = "driver";
    sp_subscriber_config config = {.exclusive = true};
    if (job.streams) config.queue = (sp_queue){.kind = SP_FIFO, .capacity = 4096};
    require(!sp_session_open(&(sp_session_config){.dir = job.dir}, &session));
    require(!sp_subscriber_open(session, job.driver ? back : there, &config, &subscriber));
    require(!sp_publisher_open(session, job.driver ? there : back, &(sp_publisher_config){.exclusive = true}, &publisher));
    require(!sp_borrow(publisher, job.bytes, SP_FOREVER, &next));
    crossing = !strcmp(job.variant, "crossing");
    return COMMIT;
}

static void peer_connect(void) {}

static inline void peer_send(uint64_t value) {
    if (crossing) {
        sp_format_version();
        return;
    }
    fill(next.data, value);
    require(!sp_publish_next(&next, NULL, SP_FOREVER, NULL));
    if (!next.id) require(!sp_borrow(publisher, job.bytes, SP_FOREVER, &next));
}

// Even to poll, it lets the library do the spinning: each look from C would cross into Go.
static inline uint64_t peer_receive(void) {
    if (crossing) {
        sp_format_version();
        return ++crossings;
    }
    require(!sp_recv_next(subscriber, SP_FOREVER, &held));
    return checked(held.data);
}

// Each loan is of the largest size and is cut to fit, since borrowing the exact size would take a second call.
static inline void peer_send_mixed(uint64_t number) {
    fill_mixed(next.data, number);
    next.size = size_of(number);
    require(!sp_publish_next(&next, job.mode == KEYED ? &(sp_options){.key = key_of(number)} : NULL, SP_FOREVER, NULL));
    if (!next.id) require(!sp_borrow(publisher, job.bytes, SP_FOREVER, &next));
}

static inline void peer_receive_mixed(uint64_t number) {
    require(!sp_recv_next(subscriber, SP_FOREVER, &held));
    check_mixed(held.data, held.size, number);
    if (job.mode == KEYED) require(!strcmp(held.key, key_of(number)));
}

static inline uint64_t peer_send_batch(uint64_t most) {
    sp_loan loans[BATCH];
    int n;
    require(!sp_borrow_batch(publisher, job.bytes, SP_FOREVER, loans, (int)most, &n));
    for (int i = 0; i < n; i++) fill(loans[i].data, ++sent);
    require(!sp_publish_batch(loans, n, NULL, SP_FOREVER, NULL));
    return (uint64_t)n;
}

static inline uint64_t peer_receive_batch(uint64_t most) {
    static sp_sample samples[BATCH];
    int n;
    require(!sp_recv_batch(subscriber, SP_FOREVER, samples, (int)most, &n));
    for (int i = 0; i < n; i++) require(checked(samples[i].data) == ++received);
    return (uint64_t)n;
}

static void peer_close(void) { require(!sp_session_close(session)); }
