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
    OK(sp_wait_subscribers(pub, 1, PATIENCE));
    for (int i = 0; i < COUNT; i++) {
        unsigned char number = (unsigned char)i;
        OK(sp_borrow(pub, size_of(i), PATIENCE, &loan));
        memset(loan.data, number, loan.size);
        OK(sp_publish(&loan, &(sp_options){.attachment = &number, .attachment_size = 1}, PATIENCE, NULL));
    }
    end_when_told();
}

static void subscribe(bool hold) {
    OK(sp_subscriber_open(session, "test/*", &(sp_subscriber_config){.queue = {SP_FIFO, 2, 0}, .report_ends = true}, &sub));
    int i = 0;
    sp_status status;
    for (; (status = sp_recv_next(sub, PATIENCE, &sample)) == SP_OK; i++) {
        CHECK(!strcmp(sample.key, "test/bytes") && !strcmp(sample.encoding, "pattern") && sample.size == size_of(i));
        CHECK(sample.attachment_size == 1 && *(const unsigned char *)sample.attachment == i);
        for (size_t at = 0; at < sample.size; at++) CHECK(((const unsigned char *)sample.data)[at] == i);
        if (hold) puts("holding"), getchar();
    }
    report(i, status);
}

static void emit(void) {
    OK(sp_tensor_publisher_open(session, "test/tensor", &(sp_tensor_publisher_config){.slot_bytes = 24}, &pub));
    OK(sp_wait_subscribers(pub, 1, PATIENCE));
    for (int i = 0; i < COUNT; i++) {
        OK(sp_tensor_borrow(pub, &(sp_layout){{SP_FLOAT, 32, 1}, 2, {2, 3}, {0}}, PATIENCE, &loan));
        for (int at = 0; at < 6; at++) ((float *)loan.data)[at] = (float)(i + at);
        OK(sp_tensor_emit(&loan, &(sp_tensor_metadata){.frame_id = (uint64_t)i}, NULL, PATIENCE, NULL));
    }
    end_when_told();
}

static void take(void) {
    OK(sp_tensor_subscriber_open(session, "test/*", NULL, &sub));
    int i = 0;
    sp_status status;
    for (sp_tensor t; (status = sp_tensor_recv(sub, PATIENCE, &sample, &t)) == SP_OK; i++) {
        CHECK(!memcmp(&t.layout, &(sp_layout){{SP_FLOAT, 32, 1}, 2, {2, 3}, {12, 4}}, sizeof t.layout));
        CHECK(t.metadata.frame_id == (uint64_t)i);
        for (int at = 0; at < 6; at++) CHECK(((const float *)sample.data)[at] == (float)(i + at));
        OK(sp_release(&sample));
    }
    report(i, status);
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
    OK(sp_session_close(session));
}
