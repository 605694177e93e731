// zenoh between two peers on a Unix socket. The variant "shm" puts payloads in
// shared memory; otherwise they go through the socket.
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>
#include <zenoh.h>

#define HAS_MIXED
#include "harness.h"

static bool shared;
static z_owned_session_t session;
static z_owned_publisher_t publisher;
static z_owned_shm_provider_t provider;
static z_owned_precomputed_layout_t layout;
static z_view_keyexpr_t key_exprs[KEYS];

// Payloads are checked in zenoh's own thread, and only their values are passed on.
enum { INBOX = 1 << 20 };
static uint64_t inbox[INBOX];
static _Atomic uint64_t arrived;
static sem_t bell;

static void check_key(const z_loaned_sample_t *sample, uint64_t number) {
    z_view_string_t key;
    z_keyexpr_as_view_string(z_sample_keyexpr(sample), &key);
    require(z_string_len(z_loan(key)) == KEY_LENGTH && !memcmp(z_string_data(z_loan(key)), key_of(number), KEY_LENGTH));
}

static void on_sample(z_loaned_sample_t *sample, void *context) {
    (void)context;
    const z_loaned_bytes_t *payload = z_sample_payload(sample);
    size_t size = z_bytes_len(payload);
    uint8_t copy[MIXED_MAX];
    const uint8_t *data = copy;
    if (shared) {
        const z_loaned_shm_t *memory;
        require(z_bytes_as_loaned_shm(payload, &memory) == Z_OK);
        data = z_shm_data(memory);
    } else {
        z_bytes_reader_t reader = z_bytes_get_reader(payload);
        require(size <= sizeof copy && z_bytes_reader_read(&reader, copy, size) == size);
    }
    uint64_t at = atomic_load_explicit(&arrived, memory_order_relaxed);
    if (!job.driver && (job.mode == MIXED || job.mode == KEYED)) {
        check_mixed(data, size, at + 1);
        if (job.mode == KEYED) check_key(sample, at + 1);
        inbox[at % INBOX] = at + 1;
    } else {
        inbox[at % INBOX] = checked(data);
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
                     job.driver ? "" : endpoint, job.driver ? endpoint : "", json_bool(!job.streams),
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

    // Only a keyed stream has keys, and not its answer.
    const char *there = job.mode == KEYED ? "echo/**" : "echo", *back = "driver";
    z_view_keyexpr_t in, out;
    z_view_keyexpr_from_str(&in, job.driver ? back : there);
    z_view_keyexpr_from_str(&out, job.driver ? there : back);
    for (int i = 0; job.mode == KEYED && i < KEYS; i++) require(z_view_keyexpr_from_str(&key_exprs[i], keys[i]) == Z_OK);
    z_owned_closure_sample_t callback;
    z_closure_sample(&callback, on_sample, NULL, NULL);
    require(z_declare_background_subscriber(z_loan(session), z_loan(in), z_move(callback), NULL) == Z_OK);
    z_publisher_options_t options;
    z_publisher_options_default(&options);
    options.congestion_control = Z_CONGESTION_CONTROL_BLOCK;
    options.is_express = !job.streams;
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

static inline void peer_send_mixed(uint64_t number) {
    z_owned_bytes_t payload;
    if (shared) {
        z_buf_layout_alloc_result_t loan;
        do z_shm_provider_alloc_gc_defrag(&loan, z_loan(provider), size_of(number));
        while (loan.status == ZC_BUF_LAYOUT_ALLOC_STATUS_ALLOC_ERROR && sched_yield() == 0);
        require(loan.status == ZC_BUF_LAYOUT_ALLOC_STATUS_OK);
        fill_mixed(z_shm_mut_data_mut(z_loan_mut(loan.buf)), number);
        require(z_bytes_from_shm_mut(&payload, z_move(loan.buf)) == Z_OK);
    } else {
        uint8_t bytes[MIXED_MAX];
        fill_mixed(bytes, number);
        require(z_bytes_copy_from_buf(&payload, bytes, size_of(number)) == Z_OK);
    }
    if (job.mode == KEYED) {
        // A publisher has one key, so each of these goes through the session.
        z_put_options_t options;
        z_put_options_default(&options);
        options.congestion_control = Z_CONGESTION_CONTROL_BLOCK;
        require(z_put(z_loan(session), z_loan(key_exprs[shapes[number % SHAPES].key]), z_move(payload), &options) == Z_OK);
    } else {
        require(z_publisher_put(z_loan(publisher), z_move(payload), NULL) == Z_OK);
    }
}

static inline uint64_t peer_receive(void) {
    static uint64_t taken;
    if (job.sleeps) sem_wait(&bell);
    // zenoh's thread needs this CPU to deliver.
    while (atomic_load_explicit(&arrived, memory_order_acquire) == taken) sched_yield();
    return inbox[taken++ % INBOX];
}

static inline void peer_receive_mixed(uint64_t number) { require(peer_receive() == number); }

static void peer_close(void) {
    z_drop(z_move(publisher));
    z_drop(z_move(session));
    if (shared) {
        z_drop(z_move(layout));
        z_drop(z_move(provider));
    }
    zc_cleanup_orphaned_shm_segments();
}
