/* One side of a test across languages. ../../python/tests/test_languages.py describes the roles. */
#include "check.h"

enum { COUNT = 200, SLOT = 4096 };

static sp_session session;
static sp_publisher pub;
static sp_subscriber sub;
static sp_sample sample;
static sp_loan loan;

static size_t size_of(int i) { return (size_t)i * 37 % SLOT; }

static void end_when_told(void) {
    puts("sent");
    getchar();
    OK(sp_publisher_end(pub));
}

static void report(int count, sp_status status) {
    CHECK(status == SP_END);
    const char *causes[] = {"", "ended", "closed", "died"};
    printf("%d %s\n", count, causes[sp_last_end()->cause]);
}

static void publish(void) {
    OK(sp_publisher_open(session, "test/bytes", &(sp_publisher_config){.slots = 4, .slot_bytes = SLOT, .encoding = "pattern"}, &pub));
    OK(sp_wait_subscribers(pub, 1, TIMEOUT));
    for (int i = 0; i < COUNT; i++) {
        unsigned char number = (unsigned char)i;
        OK(sp_borrow(pub, size_of(i), TIMEOUT, &loan));
        memset(loan.data, number, loan.size);
        OK(sp_publish(&loan, &(sp_options){.attachment = &number, .attachment_size = 1}, TIMEOUT, NULL));
    }
    end_when_told();
}

static void subscribe(bool hold) {
    OK(sp_subscriber_open(session, "test/*", &(sp_subscriber_config){.queue = {SP_FIFO, 2, 0}, .report_ends = true}, &sub));
    int i = 0;
    sp_status status;
    for (; (status = sp_recv_next(sub, TIMEOUT, &sample)) == SP_OK; i++) {
        CHECK(!strcmp(sample.key, "test/bytes") && !strcmp(sample.encoding, "pattern") && sample.size == size_of(i));
        CHECK(sample.attachment_size == 1 && *(const unsigned char *)sample.attachment == i);
        for (size_t at = 0; at < sample.size; at++) CHECK(((const unsigned char *)sample.data)[at] == i);
        if (hold) puts("holding"), getchar();
    }
    report(i, status);
}

static void emit(void) {
    OK(sp_tensor_publisher_open(session, "test/tensor", &(sp_tensor_publisher_config){.slot_bytes = 24}, &pub));
    OK(sp_wait_subscribers(pub, 1, TIMEOUT));
    for (int i = 0; i < COUNT; i++) {
        OK(sp_tensor_borrow(pub, &(sp_layout){{SP_FLOAT, 32, 1}, 2, {2, 3}, {0}}, TIMEOUT, &loan));
        for (int at = 0; at < 6; at++) ((float *)loan.data)[at] = (float)(i + at);
        OK(sp_tensor_emit(&loan, &(sp_tensor_metadata){.frame_id = (uint64_t)i}, NULL, TIMEOUT, NULL));
    }
    end_when_told();
}

static void take(void) {
    OK(sp_tensor_subscriber_open(session, "test/*", NULL, &sub));
    int i = 0;
    sp_status status;
    for (sp_tensor t; (status = sp_tensor_recv(sub, TIMEOUT, &sample, &t)) == SP_OK; i++) {
        CHECK(!memcmp(&t.layout, &(sp_layout){{SP_FLOAT, 32, 1}, 2, {2, 3}, {12, 4}}, sizeof t.layout));
        CHECK(t.metadata.frame_id == (uint64_t)i);
        for (int at = 0; at < 6; at++) CHECK(((const float *)sample.data)[at] == (float)(i + at));
        OK(sp_release(&sample));
    }
    report(i, status);
}

static void assign(void) {
    OK(sp_publisher_open(session, "test/jobs", &(sp_publisher_config){.require_group = "workers"}, &pub));
    for (int i = 0; i < COUNT; i++) {
        char job[16];
        OK(sp_put(pub, job, (size_t)sprintf(job, "%d", i), NULL, TIMEOUT, NULL));
    }
    OK(sp_flush(pub, TIMEOUT));
    sp_publisher_stats stats;
    OK(sp_publisher_get_stats(pub, &stats));
    printf("%d %d\n", (int)stats.redelivered, (int)stats.dropped);
    OK(sp_publisher_end(pub));
}

static void work(bool stall) {
    const sp_subscriber_config member = {.queue = {SP_FIFO, 2, 0}, .group = "workers", .report_ends = true};
    OK(sp_subscriber_open(session, "test/jobs", &member, &sub));
    int done = 0;
    sp_status status;
    for (; (status = sp_recv_next(sub, TIMEOUT, &sample)) == SP_OK; done++) {
        printf("%.*s %s\n", (int)sample.size, (const char *)sample.data, sample.redelivered ? "again" : "new");
        if (stall) puts("holding"), getchar();
    }
    report(done, status);
}

static void answer(sp_request *request) {
    const char *data = request->data;
    if (!strcmp(request->key, "test/double")) {
        OK(sp_reply_borrow(request, 2 * request->size, NULL, &loan));
        memcpy(mempcpy(loan.data, data, request->size), data, request->size);
        OK(sp_reply(request, &loan));
    } else if (!strcmp(request->key, "test/spell")) {
        for (size_t at = 0; at < request->size; at++) {
            OK(sp_reply_borrow(request, 1, NULL, &loan));
            *(char *)loan.data = data[at];
            OK(sp_reply_part(request, &loan, NULL));
        }
        OK(sp_reply(request, NULL));
    } else {
        if (!strcmp(request->key, "test/hold")) puts("holding"), getchar();
        OK(sp_reply_error(request, "refused"));
    }
}

static void serve(void) {
    sp_server server;
    OK(sp_server_open(session, "test/*", NULL, &server));
    for (sp_request request;; answer(&request)) OK(sp_accept(server, TIMEOUT, &request));
}

static sp_client connect_to(const char *key) {
    sp_client client;
    OK(sp_client_open(session, key, 0, &client));
    OK(sp_wait_server(client, TIMEOUT));
    return client;
}

static sp_status call_with(sp_client client, int i) {
    OK(sp_client_borrow(client, size_of(i), TIMEOUT, &loan));
    memset(loan.data, i, loan.size);
    return sp_call(&loan, NULL, TIMEOUT, &sample);
}

static void call(void) {
    sp_client client = connect_to("test/double");
    for (int i = 0; i < COUNT; i++) {
        OK(call_with(client, i));
        CHECK(sample.size == 2 * size_of(i));
        for (size_t at = 0; at < sample.size; at++) CHECK(((const unsigned char *)sample.data)[at] == i);
        OK(sp_release(&sample));
    }

    sp_stream stream;
    sp_status status;
    OK(sp_client_borrow(connect_to("test/spell"), 3, TIMEOUT, &loan));
    memcpy(loan.data, "abc", 3);
    OK(sp_stream_open(&loan, NULL, TIMEOUT, &stream));
    while ((status = sp_stream_recv(stream, NULL, &sample)) == SP_OK) {
        printf("%.*s\n", (int)sample.size, (const char *)sample.data);
        OK(sp_release(&sample));
    }
    CHECK(status == SP_DONE);

    CHECK(call_with(connect_to("test/fail"), 0) == SP_HANDLER && strstr(sp_last_error(), "refused"));
    client = connect_to("test/hold");
    CHECK(call_with(client, 0) == SP_SERVER_DIED);
    CHECK(call_with(client, 0) == SP_NO_SERVER);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const char *role = argv[1];
    setvbuf(stdout, NULL, _IOLBF, 0);
    OK(sp_session_open(NULL, &session));
    if (!strcmp(role, "publish")) publish();
    if (!strcmp(role, "subscribe") || !strcmp(role, "hold")) subscribe(!strcmp(role, "hold"));
    if (!strcmp(role, "emit")) emit();
    if (!strcmp(role, "take")) take();
    if (!strcmp(role, "assign")) assign();
    if (!strcmp(role, "work") || !strcmp(role, "stall")) work(!strcmp(role, "stall"));
    if (!strcmp(role, "serve")) serve();
    if (!strcmp(role, "call")) call();
    OK(sp_session_close(session));
}
