/* The C API within one process. It is compiled as C11 and as C++. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static sp_session session;
static sp_publisher pub;
static sp_subscriber sub;
static sp_sample sample;
static sp_loan loan;

static void open_pair(int capacity) {
    ZEROED(sp_publisher_config, pool);
    pool.slots = 4, pool.slot_bytes = 64;
    ZEROED(sp_subscriber_config, config);
    config.queue.kind = SP_FIFO, config.queue.capacity = capacity, config.report_ends = true;
    OK(sp_subscriber_open(session, "a/*", &config, &sub));
    OK(sp_publisher_open(session, "a/b", &pool, &pub));
}

static void close_pair(void) {
    OK(sp_publisher_close(pub));
    OK(sp_subscriber_close(sub));
}

static void test_loan_options_stats_and_end(void) {
    open_pair(2);
    OK(sp_wait_subscribers(pub, 1, TIMEOUT));
    OK(sp_borrow(pub, 64, 0, &loan));
    memcpy(loan.data, "hello", loan.size = 5);
    ZEROED(sp_options, options);
    options.encoding = "text/plain", options.attachment = "xy", options.attachment_size = 2, options.priority = 3;
    int reached = 0;
    OK(sp_publish(&loan, &options, SP_FOREVER, &reached));
    CHECK(reached == 1 && loan.id == 0 && !loan.data);
    sp_publisher_stats sent;
    OK(sp_publisher_get_stats(pub, &sent));
    CHECK(sent.published == 1 && sent.subscribers == 1);
    OK(sp_publisher_end(pub));

    OK(sp_recv(sub, TIMEOUT, &sample));
    sp_sample after;
    CHECK(sp_recv(sub, TIMEOUT, &after) == SP_END);
    const sp_end *end = sp_last_end();
    CHECK(!strcmp(end->key, "a/b") && end->cause == SP_ENDED && end->remaining == 0 && end->source == sample.source);
    sp_subscriber_stats got;
    OK(sp_subscriber_get_stats(sub, &got));
    CHECK(got.received == 1 && got.held == 1);
    OK(sp_subscriber_close(sub));

    CHECK(sample.size == 5 && !memcmp(sample.data, "hello", 5) && sample.sequence == 1 && sample.priority == 3);
    CHECK(!strcmp(sample.key, "a/b") && !strcmp(sample.encoding, "text/plain"));
    CHECK(sample.attachment_size == 2 && !memcmp(sample.attachment, "xy", 2));
    OK(sp_release(&sample));
}

static void test_session_put_and_expressions(void) {
    OK(sp_subscriber_open(session, "x", NULL, &sub));
    OK(sp_subscriber_add(sub, "y"));
    OK(sp_subscriber_remove(sub, "x"));
    int reached = -1;
    OK(sp_session_put(session, "x", "1", 1, NULL, 0, &reached));
    CHECK(reached == 0);
    OK(sp_session_put(session, "y", NULL, 0, NULL, 0, NULL));
    OK(sp_session_delete(session, "y", NULL, 0, NULL));
    OK(sp_subscriber_drain(sub));
    OK(sp_recv(sub, 0, &sample));
    CHECK(!sample.deleted && sample.size == 0 && !sample.attachment);
    OK(sp_recv_next(sub, 0, &sample));
    CHECK(sample.deleted);
    CHECK(sp_recv_next(sub, TIMEOUT, &sample) == SP_DISCONNECTED);
    OK(sp_subscriber_close(sub));
}

static void test_timeouts(void) {
    open_pair(1);
    for (int64_t timeout = 0; timeout <= SP_MILLISECONDS(2); timeout += SP_MILLISECONDS(2)) {
        CHECK(sp_recv(sub, timeout, &sample) == SP_EMPTY);
        CHECK(sp_wait_subscribers(pub, 2, timeout) == SP_TIMEOUT);
        OK(sp_put(pub, "1", 1, NULL, timeout, NULL));
        CHECK(sp_put(pub, "2", 1, NULL, timeout, NULL) == SP_FULL && strstr(sp_last_error(), "a/b"));
        sp_loan rest[3];
        for (int i = 0; i < 3; i++) OK(sp_borrow(pub, 1, timeout, &rest[i]));
        CHECK(sp_borrow(pub, 1, timeout, &loan) == SP_EXHAUSTED);
        for (int i = 0; i < 3; i++) OK(sp_discard(&rest[i]));
        OK(sp_recv(sub, timeout, &sample));
        OK(sp_release(&sample));
    }
    close_pair();
}

static pthread_t sleeper;

static void count_sleep(void *count) { ++*(int *)count, sleeper = pthread_self(); }

static void test_before_sleep(void) {
    open_pair(1);
    int sleeps = 0;
    ZEROED(sp_options, options);
    options.before_sleep = count_sleep, options.context = &sleeps;
    OK(sp_put(pub, "1", 1, &options, SP_FOREVER, NULL));
    CHECK(sp_put(pub, "2", 1, &options, 0, NULL) == SP_FULL && sleeps == 0);
    CHECK(sp_put(pub, "2", 1, &options, SP_MILLISECONDS(2), NULL) == SP_FULL);
    CHECK(sleeps == 1 && pthread_equal(sleeper, pthread_self()));
    close_pair();
}

static void test_trim(void) {
    open_pair(2);
    OK(sp_borrow(pub, 8, 0, &loan));
    memcpy(loan.data, "..tail..", 8);
    CHECK(sp_trim(&loan, 3, 2) == SP_INVALID && sp_trim(&loan, 0, 9) == SP_INVALID);
    OK(sp_trim(&loan, 2, 7));
    CHECK(loan.size == 5 && *(char *)loan.data == 't');
    loan.size--;
    CHECK(sp_trim(&loan, 0, 5) == SP_INVALID);
    OK(sp_publish_next(&loan, NULL, 0, NULL));
    CHECK(loan.size == 8);
    OK(sp_recv(sub, 0, &sample));
    CHECK(sample.size == 4 && !memcmp(sample.data, "tail", 4));
    OK(sp_release(&sample));

    OK(sp_trim(&loan, 4, 8));
    loan.size = 5;
    CHECK(sp_publish(&loan, NULL, 0, NULL) == SP_INVALID && sp_trim(&loan, 0, 0) == SP_STALE);
    close_pair();
}

static void test_stale_handles(void) {
    open_pair(2);
    OK(sp_borrow(pub, 1, 0, &loan));
    sp_loan old_loan = loan;
    OK(sp_publish(&loan, NULL, 0, NULL));
    OK(sp_borrow(pub, 1, 0, &loan)); /* takes the old handle's place */
    CHECK(sp_publish(&old_loan, NULL, 0, NULL) == SP_STALE);
    OK(sp_publish(&loan, NULL, 0, NULL));
    CHECK(sp_discard(&loan) == SP_STALE);

    OK(sp_recv(sub, 0, &sample));
    sp_sample old_sample = sample;
    OK(sp_recv_next(sub, 0, &sample));
    CHECK(sp_release(&old_sample) == SP_STALE);
    OK(sp_release(&sample));

    sp_publisher wrong = {sub.id};
    CHECK(sp_publisher_close(wrong) == SP_STALE);
    wrong.id = 0;
    for (int i = 0; i < 10000; i++, wrong.id = wrong.id * 6364136223846793005u + 1) {
        CHECK(sp_put(wrong, "", 0, NULL, 0, NULL) == SP_STALE);
    }
    close_pair();
    CHECK(sp_publisher_close(pub) == SP_STALE && sp_recv(sub, 0, &sample) == SP_STALE);
}

static void test_publish_next(void) {
    open_pair(4);
    OK(sp_borrow(pub, 8, 0, &loan));
    for (char i = 0; i < 4; i++) {
        CHECK(loan.size == 8);
        memset(loan.data, i, loan.size = 3);
        sp_loan old = loan;
        int reached = 0;
        OK(sp_publish_next(&loan, NULL, TIMEOUT, &reached));
        CHECK(reached == 1 && sp_publish_next(&old, NULL, 0, NULL) == SP_STALE);
    }
    CHECK(loan.id == 0 && !loan.data); /* all four slots are in the queue */
    for (char i = 0; i < 4; i++) {
        OK(sp_recv_next(sub, 0, &sample));
        CHECK(sample.size == 3 && ((const char *)sample.data)[2] == i);
    }
    OK(sp_release(&sample));
    OK(sp_borrow(pub, 8, 0, &loan));
    close_pair();
    CHECK(sp_publish_next(&loan, NULL, 0, NULL) == SP_CLOSED && loan.id == 0);
}

static void test_batches(void) {
    open_pair(4);
    sp_loan loans[SP_MAX_BATCH];
    sp_sample samples[SP_MAX_BATCH];
    memset(samples, 0, sizeof samples);
    int n = -1;
    CHECK(sp_recv_batch(sub, 0, samples, SP_MAX_BATCH, &n) == SP_EMPTY && n == 0);
    CHECK(sp_borrow_batch(pub, 8, 0, loans, 0, &n) == SP_INVALID && sp_release_batch(samples, SP_MAX_BATCH + 1) == SP_INVALID);

    OK(sp_borrow_batch(pub, 8, 0, loans, 3, &n));
    loans[3] = loans[0];
    CHECK(sp_publish_batch(loans, 4, NULL, 0, &n) == SP_STALE && n == 0 && loans[1].id == 0);

    for (int round = 0; round < 2; round++) {
        OK(sp_borrow_batch(pub, 8, TIMEOUT, loans, SP_MAX_BATCH, &n));
        CHECK(n == 4 && loans[4].id == 0); /* all the slots, so none was lost */
        for (int i = 0; i < 4; i++) memset(loans[i].data, i, loans[i].size = (size_t)(round ? i + 1 : 8));
        OK(sp_publish_batch(loans, 4, NULL, TIMEOUT, &n));
        CHECK(n == 4);
        for (int first = 0; first < 4; first += n) {
            OK(sp_recv_batch(sub, round ? 0 : TIMEOUT, samples, 3, &n));
            CHECK(n == (first ? 1 : 3) && samples[n].id == 0);
            for (int i = 0; i < n; i++) {
                CHECK(samples[i].size == (size_t)(round ? first + i + 1 : 8) && *(const char *)samples[i].data == first + i);
            }
        }
        samples[1] = samples[0];
        CHECK(sp_release_batch(samples, SP_MAX_BATCH) == SP_STALE && samples[0].id == 0);
    }
    close_pair();
}

static void test_bad_arguments(void) {
    open_pair(2);
    sp_subscriber other;
    sp_tensor tensor;
    CHECK(sp_subscriber_open(session, "a//b", NULL, &other) == SP_INVALID_KEY);
    CHECK(sp_subscriber_open(session, NULL, NULL, &other) == SP_INVALID);
    ZEROED(sp_subscriber_config, config);
    config.origin = 256;
    CHECK(sp_subscriber_open(session, "a", &config, &other) == SP_INVALID);
    CHECK(sp_recv(sub, 0, NULL) == SP_INVALID && sp_tensor_recv(sub, 0, &sample, &tensor) == SP_INVALID);
    CHECK(sp_put(pub, NULL, 1, NULL, 0, NULL) == SP_INVALID);
    CHECK(sp_put(pub, "", SIZE_MAX, NULL, 0, NULL) == SP_TOO_LARGE);
    CHECK(sp_borrow(pub, 65, 0, &loan) == SP_TOO_LARGE && sp_borrow(pub, SIZE_MAX, 0, &loan) == SP_INVALID);
    OK(sp_borrow(pub, 8, 0, &loan));
    loan.size = 9;
    CHECK(sp_publish(&loan, NULL, 0, NULL) == SP_INVALID);
    close_pair();
}

static void test_bad_keys(void) {
    const char *bad = "a//b";
    sp_publisher new_pub;
    sp_subscriber new_sub, tensors;
    sp_client client;
    sp_server server;
    sp_clock_health health;
    ZEROED(sp_tensor_publisher_config, pool);
    pool.slot_bytes = 64;
    ZEROED(sp_options, options);
    options.key = bad;
    open_pair(1);
    OK(sp_tensor_subscriber_open(session, "t", NULL, &tensors));
    CHECK(sp_session_put(session, bad, "", 0, NULL, 0, NULL) == SP_INVALID_KEY);
    CHECK(sp_session_delete(session, bad, NULL, 0, NULL) == SP_INVALID_KEY);
    CHECK(sp_publisher_open(session, bad, NULL, &new_pub) == SP_INVALID_KEY);
    CHECK(sp_put(pub, "", 0, &options, 0, NULL) == SP_INVALID_KEY);
    CHECK(sp_subscriber_open(session, bad, NULL, &new_sub) == SP_INVALID_KEY);
    CHECK(sp_subscriber_add(sub, bad) == SP_INVALID_KEY);
    CHECK(sp_subscriber_remove(sub, bad) == SP_INVALID_KEY);
    CHECK(sp_tensor_publisher_open(session, bad, &pool, &new_pub) == SP_INVALID_KEY);
    CHECK(sp_tensor_publisher_open(session, "a/*", &pool, &new_pub) == SP_INVALID_KEY);
    CHECK(sp_tensor_subscriber_open(session, bad, NULL, &new_sub) == SP_INVALID_KEY);
    CHECK(sp_tensor_get_health(tensors, bad, &health) == SP_INVALID_KEY);
    CHECK(sp_client_open(session, bad, 0, &client) == SP_INVALID_KEY);
    CHECK(sp_server_open(session, bad, NULL, &server) == SP_INVALID_KEY);
    OK(sp_subscriber_close(tensors));
    close_pair();
}

static void test_only_a_limit_that_may_pass_is_sp_limit(void) {
    ZEROED(sp_publisher_config, pool);
    pool.slots = INT32_MAX, pool.slot_bytes = 64;
    CHECK(sp_publisher_open(session, "a", &pool, &pub) == SP_INVALID);

    pool.slots = 1;
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    struct rlimit none = {0, usual.rlim_max};
    CHECK(setrlimit(RLIMIT_NOFILE, &none) == 0);
    const sp_status status = sp_publisher_open(session, "a", &pool, &pub);
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
    CHECK(status == SP_LIMIT);
    OK(sp_publisher_open(session, "a", &pool, &pub));
    OK(sp_publisher_close(pub));
}

static bool readable(int fd, int milliseconds) {
    struct pollfd p = {fd, POLLIN, 0};
    return poll(&p, 1, milliseconds) == 1;
}

static void test_descriptor(void) {
    open_pair(2);
    int fd;
    OK(sp_subscriber_open_fd(sub, &fd));
    CHECK(!readable(fd, 0));
    for (int i = 0; i < 200; i++) {
        OK(sp_put(pub, "1", 1, NULL, 0, NULL));
        CHECK(readable(fd, 60000) && readable(fd, 0));
        OK(sp_recv(sub, 0, &sample));
        CHECK(sp_recv_next(sub, 0, &sample) == SP_EMPTY);
    }
    close_pair();
    CHECK(readable(fd, 0) && close(fd) == 0);
}

enum { THREADS = 4, EACH = 2000 };

static void *publish_many(void *unused) {
    for (uint64_t i = 0; i < EACH; i++) {
        sp_loan own;
        OK(sp_borrow(pub, sizeof i, TIMEOUT, &own));
        memcpy(own.data, &i, sizeof i);
        OK(sp_publish(&own, NULL, TIMEOUT, NULL));
    }
    return unused;
}

static void test_threads(void) {
    ZEROED(sp_subscriber_config, config);
    config.queue.kind = SP_FIFO, config.queue.capacity = 512;
    OK(sp_subscriber_open(session, "t", &config, &sub));
    OK(sp_publisher_open(session, "t", NULL, &pub));
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, publish_many, NULL) == 0);
    uint64_t sum = 0;
    for (int i = 0; i < THREADS * EACH; i++) {
        OK(sp_recv_next(sub, TIMEOUT, &sample));
        sum += *(const uint64_t *)sample.data;
    }
    CHECK(sum == THREADS * EACH * (EACH - 1) / 2);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    OK(sp_release(&sample));
    close_pair();
}

static void count_call(void *calls) { ++*(int *)calls; }

static void test_tensor(void) {
    ZEROED(sp_tensor_publisher_config, config);
    config.slot_bytes = 64, config.clock = "ptp", config.clock_health = true;
    OK(sp_tensor_subscriber_open(session, "t", NULL, &sub));
    OK(sp_tensor_publisher_open(session, "t", &config, &pub));
    sp_layout layout = {{SP_FLOAT, 32, 1}, 9, {2, 3}, {0}};
    CHECK(sp_tensor_borrow(pub, &layout, 0, &loan) == SP_INVALID && sp_borrow(pub, 1, 0, &loan) == SP_INVALID);
    layout.rank = 2;
    OK(sp_tensor_borrow(pub, &layout, 0, &loan));
    CHECK(loan.size == 24 && layout.strides[0] == 12 && layout.strides[1] == 4);
    ((float *)loan.data)[5] = 2.5;
    sp_tensor_metadata metadata = {"ptp", 77, 9, {1}, SP_FLAG_DEGRADED};
    OK(sp_tensor_emit(&loan, &metadata, NULL, 0, NULL));

    sp_tensor got;
    CHECK(sp_recv(sub, 0, &sample) == SP_INVALID);
    OK(sp_tensor_recv(sub, TIMEOUT, &sample, &got));
    CHECK(!memcmp(&got.layout, &layout, sizeof layout) && ((const float *)sample.data)[5] == 2.5);
    CHECK(!strcmp(got.metadata.clock, "ptp") && got.metadata.capture_time == 77 && got.metadata.frame_id == 9);
    CHECK(got.metadata.trace_id[0] == 1 && got.metadata.flags == SP_FLAG_DEGRADED);
    CHECK(got.memory == SP_HOST && got.device == -1 && sp_tensor_wait(&sample, 1) == SP_INVALID);
    OK(sp_tensor_sync(&sample, 0));

    int copies = 0;
    sp_tensor_source source = {sample.data, SP_HOST, 0, count_call, &copies};
    OK(sp_tensor_borrow(pub, &layout, 0, &loan));
    OK(sp_tensor_copy(&loan, &source));
    CHECK(copies == 1 && ((float *)loan.data)[5] == 2.5);
    OK(sp_discard(&loan));
    OK(sp_release(&sample));
    CHECK(sp_tensor_commit(&loan, 0) == SP_STALE && sp_tensor_sync(&sample, 0) == SP_STALE);

    sp_clock_health health;
    OK(sp_tensor_get_health(sub, "t", &health));
    CHECK(!health.reported && sp_tensor_report_health(pub, SP_HEALTHY, 256) == SP_INVALID);
    OK(sp_tensor_report_health(pub, SP_UNHEALTHY, SP_REASON_UNSPECIFIED));
    OK(sp_tensor_get_health(sub, "t", &health));
    CHECK(health.reported && health.health == SP_UNHEALTHY && health.reason == SP_REASON_UNSPECIFIED && health.age >= 0);
    close_pair();
}

static pthread_barrier_t in_use;

static void *use_until_stale(void *unused) {
    sp_loan own_loan = loan;
    sp_sample own_sample = sample;
    sp_tensor_source source = {"x", SP_HOST, 0, NULL, NULL};
    sp_status status;
    pthread_barrier_wait(&in_use);
    do status = own_loan.id ? sp_tensor_copy(&own_loan, &source) : sp_tensor_sync(&own_sample, 0);
    while (status == SP_OK);
    CHECK(status == SP_STALE);
    return unused;
}

static void test_tensor_used_up_while_in_use(void) {
    ZEROED(sp_tensor_publisher_config, config);
    config.slot_bytes = 1;
    OK(sp_tensor_subscriber_open(session, "t", NULL, &sub));
    OK(sp_tensor_publisher_open(session, "t", &config, &pub));
    CHECK(pthread_barrier_init(&in_use, NULL, 2) == 0);
    for (int i = 0; i < 200; i++) {
        sp_layout layout = {{SP_UINT, 8, 1}, 1, {1}, {0}};
        sp_tensor tensor;
        pthread_t user;
        OK(i % 2 ? sp_tensor_recv(sub, TIMEOUT, &sample, &tensor) : sp_tensor_borrow(pub, &layout, TIMEOUT, &loan));
        CHECK(pthread_create(&user, NULL, use_until_stale, NULL) == 0);
        pthread_barrier_wait(&in_use);
        usleep(200);
        OK(i % 2 ? sp_release(&sample) : sp_tensor_emit(&loan, NULL, NULL, TIMEOUT, NULL));
        CHECK(pthread_join(user, NULL) == 0);
    }
    close_pair();
}

static void test_group(void) {
    ZEROED(sp_publisher_config, needs);
    ZEROED(sp_subscriber_config, member);
    needs.require_group = member.group = "workers";
    member.queue.kind = SP_FIFO, member.queue.capacity = 4;
    OK(sp_publisher_open(session, "jobs", &needs, &pub));
    CHECK(sp_put(pub, "1", 1, NULL, 0, NULL) == SP_FULL);
    OK(sp_subscriber_open(session, "jobs", &member, &sub));
    OK(sp_put(pub, "1", 1, NULL, TIMEOUT, NULL));
    OK(sp_subscriber_close(sub));
    OK(sp_subscriber_open(session, "jobs", &member, &sub));
    OK(sp_recv(sub, TIMEOUT, &sample));
    CHECK(sample.redelivered && sp_flush(pub, 0) == SP_TIMEOUT);
    OK(sp_release(&sample));
    OK(sp_flush(pub, TIMEOUT));
    close_pair();
}

static void test_jobs_that_are_not_done(void) {
    ZEROED(sp_subscriber_config, config);
    config.group = "crew", config.publishers = 2;
    OK(sp_subscriber_open(session, "a/b", &config, &sub));
    OK(sp_publisher_open(session, "a/b", NULL, &pub));
    OK(sp_put(pub, "x", 1, NULL, 0, NULL));
    OK(sp_recv(sub, TIMEOUT, &sample));
    OK(sp_forfeit(&sample));
    CHECK(sample.id == 0 && sp_forfeit(&sample) == SP_STALE);

    sp_sample kept;
    OK(sp_recv(sub, TIMEOUT, &kept));
    CHECK(kept.redelivered && sp_conclude(&kept, 99) == SP_INVALID);
    OK(sp_conclude(&kept, SP_JOB_DECLINED));
    OK(sp_recv(sub, TIMEOUT, &sample));
    OK(sp_conclude(&sample, SP_JOB_DONE));
    OK(sp_flush(pub, TIMEOUT));
    CHECK(*(const char *)kept.data == 'x');
    OK(sp_release(&kept));
    OK(sp_release(&sample));

    OK(sp_publisher_end(pub));
    CHECK(sp_recv(sub, TIMEOUT, &sample) == SP_END && sp_last_end()->remaining == 1);
    OK(sp_subscriber_close(sub));
}

static void test_publish_next_evicts_nothing(void) {
    ZEROED(sp_publisher_config, pool);
    pool.slots = 1, pool.slot_bytes = 64;
    OK(sp_subscriber_open(session, "a/b", NULL, &sub));
    OK(sp_publisher_open(session, "a/b", &pool, &pub));
    OK(sp_borrow(pub, 1, 0, &loan));
    OK(sp_publish_next(&loan, NULL, 0, NULL));
    CHECK(loan.id == 0);
    OK(sp_recv(sub, 0, &sample));
    OK(sp_release(&sample));
    close_pair();
}

static void test_shutdown(void) {
    sp_server server;
    sp_client client;
    sp_stream answered, cancelled;
    sp_request first, second;
    ZEROED(sp_server_config, config);
    config.concurrency = 2;
    OK(sp_server_open(session, "quit", &config, &server));
    OK(sp_client_open(session, "quit", 0, &client));
    OK(sp_client_borrow(client, 1, 0, &loan));
    OK(sp_stream_open(&loan, NULL, TIMEOUT, &answered));
    OK(sp_accept(server, TIMEOUT, &first));
    OK(sp_client_borrow(client, 1, 0, &loan));
    OK(sp_stream_open(&loan, NULL, TIMEOUT, &cancelled));
    OK(sp_accept(server, TIMEOUT, &second));

    CHECK(sp_server_shutdown(server, 0) == SP_TIMEOUT);
    sp_request none;
    CHECK(sp_accept(server, TIMEOUT, &none) == SP_CLOSED);
    OK(sp_stream_close(cancelled));
    while (sp_request_check(&second) == SP_OK) usleep(100);
    CHECK(sp_reply(&second, NULL) == SP_DISCONNECTED);
    OK(sp_reply_borrow(&first, 1, NULL, &loan));
    OK(sp_reply(&first, &loan));
    OK(sp_server_shutdown(server, TIMEOUT));
    OK(sp_server_close(server));

    OK(sp_stream_recv(answered, NULL, &sample));
    OK(sp_release(&sample));
    OK(sp_stream_close(answered));
    OK(sp_client_close(client));
}

static void test_inherited_pointers_fault(void) {
    open_pair(2);
    OK(sp_put(pub, "x", 1, NULL, 0, NULL));
    OK(sp_recv(sub, TIMEOUT, &sample));
    OK(sp_borrow(pub, 1, 0, &loan));
    const void *pointers[] = {sample.data, loan.data};
    for (int i = 0; i < 2; i++) {
        const pid_t child = fork();
        if (child == 0) {
            prctl(PR_SET_DUMPABLE, 0);
            _exit(*(const volatile char *)pointers[i]);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    }
    OK(sp_discard(&loan));
    OK(sp_release(&sample));
    close_pair();
}

static void test_stream_of_replies(void) {
    sp_client client;
    sp_server server;
    sp_stream stream;
    sp_request request;
    OK(sp_client_open(session, "svc", 0, &client));
    OK(sp_client_borrow(client, 1, TIMEOUT, &loan));
    CHECK(sp_call(&loan, NULL, TIMEOUT, &sample) == SP_NO_SERVER);
    OK(sp_server_open(session, "svc", NULL, &server));
    CHECK(sp_accept(server, 0, &request) == SP_EMPTY);
    for (int fails = 0; fails < 2; fails++) {
        OK(sp_client_borrow(client, 8, TIMEOUT, &loan));
        memcpy(loan.data, "ask", loan.size = 3);
        OK(sp_stream_open(&loan, NULL, TIMEOUT, &stream));
        OK(sp_accept(server, TIMEOUT, &request));
        CHECK(!strcmp(request.key, "svc") && request.size == 3 && !memcmp(request.data, "ask", 3) && request.deadline > 0);
        OK(sp_reply_borrow(&request, 1, NULL, &loan));
        *(char *)loan.data = 'a';
        OK(sp_reply_part(&request, &loan, NULL));
        sp_request old = request;
        OK(fails ? sp_reply_error(&request, "broken") : sp_reply(&request, NULL));
        CHECK(sp_reply(&old, NULL) == SP_STALE);
        OK(sp_stream_recv(stream, NULL, &sample));
        CHECK(sample.size == 1 && *(const char *)sample.data == 'a');
        OK(sp_release(&sample));
        CHECK(sp_stream_recv(stream, NULL, &sample) == (fails ? SP_HANDLER : SP_DONE));
        CHECK(!fails || strstr(sp_last_error(), "broken"));
        OK(sp_stream_close(stream));
    }
    OK(sp_server_close(server));
    OK(sp_client_close(client));
}

static void test_calls_in_an_event_loop(void) {
    sp_client client;
    sp_server server;
    sp_stream stream;
    sp_request request;
    sp_sample kept[2];
    int calls, replies = eventfd(0, 0);
    OK(sp_client_open(session, "svc", 0, &client));
    OK(sp_server_open(session, "svc", NULL, &server));
    OK(sp_server_open_fd(server, &calls));
    CHECK(!readable(calls, 0));
    for (char i = 0; i < 2; i++) {
        OK(sp_client_borrow(client, 1, TIMEOUT, &loan));
        *(char *)loan.data = i;
        OK(sp_call_start(&loan, TIMEOUT, replies, &stream));
        do CHECK(readable(calls, 60000));
        while (sp_accept(server, 0, &request) == SP_EMPTY);
        CHECK(sp_stream_recv(stream, NULL, &sample) == SP_EMPTY && !readable(replies, 0));
        OK(sp_request_retain(&request, &kept[(int)i]));
        sp_loan unsent;
        OK(sp_reply_borrow(&request, 1, NULL, &unsent));
        OK(sp_reply_borrow(&request, 2, NULL, &loan));
        sp_request old = request;
        OK(sp_reply(&request, &loan));
        eventfd_t events;
        CHECK(readable(replies, 60000) && eventfd_read(replies, &events) == 0);
        OK(sp_stream_recv(stream, NULL, &sample));
        CHECK(sample.size == 2);
        OK(sp_release(&sample));
        OK(sp_stream_close(stream));
        CHECK(sp_reply_part(&old, &unsent, NULL) == SP_STALE && unsent.id == 0);
    }
    OK(sp_server_close(server));
    OK(sp_client_close(client));
    CHECK(*(const char *)kept[0].data == 0 && *(const char *)kept[1].data == 1 && !strcmp(kept[0].key, "svc"));
    OK(sp_release_batch(kept, 2));
    CHECK(readable(calls, 0) && close(calls) == 0 && close(replies) == 0);
}

static void test_fork(void) {
    open_pair(2);
    pid_t child = fork();
    if (child == 0) {
        CHECK(sp_put(pub, "", 0, NULL, 0, NULL) == SP_FORKED && sp_session_close(session) == SP_FORKED);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    OK(sp_put(pub, "", 0, NULL, 0, NULL));
    OK(sp_recv(sub, TIMEOUT, &sample));
    OK(sp_release(&sample));
    close_pair();
}

static char dir[] = "/tmp/samepage-c-XXXXXX";

/* It ends the program. /proc/self has no descriptors once the main thread has gone. */
static void *test_without_the_main_thread(void *unused) {
    while (access("/proc/self/fd/0", F_OK) == 0) usleep(100);
    open_pair(1);
    OK(sp_put(pub, "x", 1, NULL, 0, NULL));
    OK(sp_recv(sub, 0, &sample));
    OK(sp_release(&sample));
    close_pair();
    OK(sp_session_close(session));
    CHECK(rmdir(dir) == 0);
    puts("ok");
    exit(0);
    return unused;
}

int main(void) {
    CHECK(mkdtemp(dir) && setenv("SAMEPAGE_DIR", dir, 1) == 0);
    OK(sp_session_open(NULL, &session));
    CHECK(rmdir(dir) != 0); /* the session is in it */
    test_loan_options_stats_and_end();
    test_session_put_and_expressions();
    test_timeouts();
    test_before_sleep();
    test_trim();
    test_stale_handles();
    test_publish_next();
    test_batches();
    test_bad_arguments();
    test_bad_keys();
    test_only_a_limit_that_may_pass_is_sp_limit();
    test_descriptor();
    test_threads();
    test_tensor();
    test_tensor_used_up_while_in_use();
    test_group();
    test_stream_of_replies();
    test_calls_in_an_event_loop();
    test_jobs_that_are_not_done();
    test_publish_next_evicts_nothing();
    test_shutdown();
    test_fork();
    test_inherited_pointers_fault();
    pthread_t last;
    CHECK(pthread_create(&last, NULL, test_without_the_main_thread, NULL) == 0);
    pthread_exit(NULL);
}
