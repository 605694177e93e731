// zenoh between two peers on a Unix socket. The variant "shm" puts payloads in
// shared memory; otherwise they go through the socket.
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>
#include <zenoh.h>

#include "harness.h"

static bool shared;
static z_owned_session_t session;
static z_owned_publisher_t publisher;
static z_owned_shm_provider_t provider;
static z_owned_precomputed_layout_t layout;

// Payloads are checked in zenoh's own thread, and only their values are passed on.
enum { INBOX = 1 << 20 };
static uint64_t inbox[INBOX];
static _Atomic uint64_t arrived;
static sem_t bell;

static void on_sample(z_loaned_sample_t *sample, void *context) {
    (void)context;
    const z_loaned_bytes_t *payload = z_sample_payload(sample);
    uint64_t at = atomic_load_explicit(&arrived, memory_order_relaxed);
    if (shared) {
        const z_loaned_shm_t *memory;
        require(z_bytes_as_loaned_shm(payload, &memory) == Z_OK);
        inbox[at % INBOX] = checked(z_shm_data(memory));
    } else {
        uint8_t copy[8 * WORDS];
        z_bytes_reader_t reader = z_bytes_get_reader(payload);
        require(z_bytes_reader_read(&reader, copy, sizeof copy) == sizeof copy);
        inbox[at % INBOX] = checked(copy);
    }
    atomic_store_explicit(&arrived, at + 1, memory_order_release);
    if (job.sleeps) sem_post(&bell);
}

static const char *json_bool(bool value) { return value ? "true" : "false"; }

static void open_session(void) {
    char *endpoint, *text;
    require(asprintf(&endpoint, "'unixsock-stream/%s/socket'", job.dir) > 0);
    require(asprintf(&text,
                     "{mode: 'peer', listen: {endpoints: [%s]}, connect: {endpoints: [%s]},"
                     " scouting: {delay: 0, multicast: {enabled: false}, gossip: {enabled: false}},"
                     " transport: {unicast: {lowlatency: %s, qos: {enabled: false}},"
                     "  link: {protocols: ['unixsock-stream']},"
                     "  shared_memory: {enabled: %s, mode: '%s', transport_optimization: {enabled: false}}}}",
                     job.driver ? "" : endpoint, job.driver ? endpoint : "", json_bool(job.mode != STREAM),
                     json_bool(shared), shared ? "init" : "lazy") > 0);
    z_owned_config_t config;
    require(zc_config_from_str(&config, text) == Z_OK);
    require(z_open(&session, z_move(config), NULL) == Z_OK);
    free(endpoint);
    free(text);
}

static const char *peer_open(void) {
    shared = !strcmp(job.variant, "shm");
    sem_init(&bell, 0, 0);
    open_session();

    z_view_keyexpr_t in, out;
    z_view_keyexpr_from_str(&in, job.driver ? "driver" : "echo");
    z_view_keyexpr_from_str(&out, job.driver ? "echo" : "driver");
    z_owned_closure_sample_t callback;
    z_closure_sample(&callback, on_sample, NULL, NULL);
    require(z_declare_background_subscriber(z_loan(session), z_loan(in), z_move(callback), NULL) == Z_OK);
    z_publisher_options_t options;
    z_publisher_options_default(&options);
    options.congestion_control = Z_CONGESTION_CONTROL_BLOCK;
    options.is_express = job.mode != STREAM;
    require(z_declare_publisher(z_loan(session), &publisher, z_loan(out), &options) == Z_OK);
    if (shared) {
        require(z_shm_provider_default_new(&provider, 4 * job.bytes + (1 << 20)) == Z_OK);
        require(z_shm_provider_alloc_layout(&layout, z_loan(provider), job.bytes) == Z_OK);
    }
    return ZENOH_C;
}

static void peer_connect(void) {
    for (z_matching_status_t status;; usleep(50)) {
        require(z_publisher_get_matching_status(z_loan(publisher), &status) == Z_OK);
        if (status.matching) return;
    }
}

static inline void peer_send(uint64_t value) {
    z_owned_bytes_t payload;
    if (shared) {
        z_buf_alloc_result_t loan;
        do z_precomputed_layout_alloc_gc_defrag(&loan, z_loan(layout));
        while (loan.status != ZC_BUF_ALLOC_STATUS_OK && sched_yield() == 0);
        fill(z_shm_mut_data_mut(z_loan_mut(loan.buf)), value);
        require(z_bytes_from_shm_mut(&payload, z_move(loan.buf)) == Z_OK);
    } else {
        uint8_t bytes[8 * WORDS];
        fill(bytes, value);
        require(z_bytes_copy_from_buf(&payload, bytes, sizeof bytes) == Z_OK);
    }
    require(z_publisher_put(z_loan(publisher), z_move(payload), NULL) == Z_OK);
}

static inline uint64_t peer_receive(void) {
    static uint64_t taken;
    if (job.sleeps) sem_wait(&bell);
    // zenoh's thread needs this CPU to deliver.
    while (atomic_load_explicit(&arrived, memory_order_acquire) == taken) sched_yield();
    return inbox[taken++ % INBOX];
}

static void peer_close(void) {
    z_drop(z_move(publisher));
    z_drop(z_move(session));
    if (shared) {
        z_drop(z_move(layout));
        z_drop(z_move(provider));
    }
    zc_cleanup_orphaned_shm_segments();
}
