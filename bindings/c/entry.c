/* The public functions. Each checks what must be known before entering Go, which
 * a forked child cannot do at all. */
#include <stdio.h>
#include <stdlib.h>

#include "_cgo_export.h"
#include "private.h"

enum { MAX_KEY = 4096, MAX_MESSAGE = 2 * MAX_KEY };

static _Thread_local struct {
    const char *error;
    char message[MAX_MESSAGE], key[MAX_KEY + 1];
    sp_end end;
} last;

const char *sp_last_error(void) { return last.error ? last.error : ""; }
const sp_end *sp_last_end(void) { return &last.end; }

void set_last_error(const char *text, size_t size) {
    snprintf(last.message, sizeof last.message, "%.*s", (int)size, text);
    last.error = last.message;
}

void set_last_end(const char *key, size_t size, uint64_t source, int cause, int remaining) {
    snprintf(last.key, sizeof last.key, "%.*s", (int)size, key);
    last.end = (sp_end){last.key, source, cause, remaining};
}

static sp_status refuse(sp_status status, const char *why) {
    last.error = why;
    return status;
}

static const char after_fork[] =
    "samepage: this process was forked from one that had started samepage's runtime, which a fork does not copy; "
    "start it with exec (in Python, multiprocessing's \"spawn\" method), or fork earlier";

#define ENTER(needed, call)                                                                  \
    (forked ? refuse(SP_FORKED, after_fork)                                                  \
     : (needed) ? (sp_status)(call)                                                          \
                : refuse(SP_INVALID, "samepage: a pointer is NULL; the call needs " #needed))

/* cgo cannot declare const parameters. */
#define IN(pointer) ((void *)(pointer))
#define OR_DEFAULT(type, pointer) ((pointer) ? (type *)(pointer) : &(type){0})

/* Polling is too frequent for Go to word this one each time. */
static sp_status received(sp_status status) {
    return status == SP_EMPTY ? refuse(status, "samepage: no sample came in time") : status;
}

sp_status sp_session_open(const sp_session_config *config, sp_session *session) {
    sp_session_config full = *OR_DEFAULT(sp_session_config, config);
    /* Go has only the environment that the process started with. */
    if (!full.dir || !*full.dir) full.dir = getenv("SAMEPAGE_DIR");
    session_opening();
    return ENTER(session, goSessionOpen(&full, session));
}

sp_status sp_session_put(sp_session session, const char *key, const void *payload, size_t size,
                         const sp_options *options, int64_t timeout, int *reached) {
    return ENTER(key && (payload || !size), goSessionPut(session.id, IN(key), IN(payload), size, IN(options), timeout, reached));
}

sp_status sp_session_delete(sp_session session, const char *key, const sp_options *options, int64_t timeout, int *reached) {
    return ENTER(key, goSessionDelete(session.id, IN(key), IN(options), timeout, reached));
}

sp_status sp_session_close(sp_session session) { return ENTER(true, goSessionClose(session.id)); }

sp_status sp_publisher_open(sp_session session, const char *key, const sp_publisher_config *config, sp_publisher *publisher) {
    return ENTER(key && publisher, goPublisherOpen(session.id, IN(key), OR_DEFAULT(sp_publisher_config, config), publisher));
}

sp_status sp_wait_subscribers(sp_publisher publisher, int count, int64_t timeout) {
    return ENTER(true, goWaitSubscribers(publisher.id, count, timeout));
}

sp_status sp_borrow(sp_publisher publisher, size_t size, int64_t timeout, sp_loan *loan) {
    return ENTER(loan, goBorrow(publisher.id, size, timeout, loan));
}

sp_status sp_publish(sp_loan *loan, const sp_options *options, int64_t timeout, int *reached) {
    return ENTER(loan, goPublish(loan, IN(options), timeout, reached));
}

sp_status sp_discard(sp_loan *loan) { return ENTER(loan, goDiscard(loan)); }

sp_status sp_put(sp_publisher publisher, const void *payload, size_t size, const sp_options *options, int64_t timeout, int *reached) {
    return ENTER(payload || !size, goPut(publisher.id, IN(payload), size, IN(options), timeout, reached));
}

sp_status sp_publisher_get_stats(sp_publisher publisher, sp_publisher_stats *stats) {
    return ENTER(stats, goPublisherStats(publisher.id, stats));
}

sp_status sp_publisher_end(sp_publisher publisher) { return ENTER(true, goPublisherClose(publisher.id, true)); }
sp_status sp_publisher_close(sp_publisher publisher) { return ENTER(true, goPublisherClose(publisher.id, false)); }

sp_status sp_subscriber_open(sp_session session, const char *key_expr, const sp_subscriber_config *config, sp_subscriber *subscriber) {
    return ENTER(key_expr && subscriber, goSubscriberOpen(session.id, IN(key_expr), OR_DEFAULT(sp_subscriber_config, config), subscriber));
}

sp_status sp_subscriber_add(sp_subscriber subscriber, const char *key_expr) {
    return ENTER(key_expr, goSubscriberChange(subscriber.id, IN(key_expr), true));
}

sp_status sp_subscriber_remove(sp_subscriber subscriber, const char *key_expr) {
    return ENTER(key_expr, goSubscriberChange(subscriber.id, IN(key_expr), false));
}

sp_status sp_recv(sp_subscriber subscriber, int64_t timeout, sp_sample *sample) {
    if (sample) sample->id = 0;
    return sp_recv_next(subscriber, timeout, sample);
}

sp_status sp_recv_next(sp_subscriber subscriber, int64_t timeout, sp_sample *sample) {
    return received(ENTER(sample, goRecvNext(subscriber.id, timeout, sample)));
}

sp_status sp_release(sp_sample *sample) { return ENTER(sample, goRelease(sample)); }
sp_status sp_subscriber_open_fd(sp_subscriber subscriber, int *fd) { return ENTER(fd, goSubscriberOpenFD(subscriber.id, fd)); }

sp_status sp_subscriber_get_stats(sp_subscriber subscriber, sp_subscriber_stats *stats) {
    return ENTER(stats, goSubscriberStats(subscriber.id, stats));
}

sp_status sp_subscriber_drain(sp_subscriber subscriber) { return ENTER(true, goSubscriberDrain(subscriber.id)); }
sp_status sp_subscriber_close(sp_subscriber subscriber) { return ENTER(true, goSubscriberClose(subscriber.id)); }

sp_status sp_tensor_publisher_open(sp_session session, const char *key, const sp_tensor_publisher_config *config, sp_publisher *publisher) {
    return ENTER(key && config && publisher, goTensorPublisherOpen(session.id, IN(key), IN(config), publisher));
}

sp_status sp_tensor_borrow(sp_publisher publisher, sp_layout *layout, int64_t timeout, sp_loan *loan) {
    return ENTER(layout && loan, goTensorBorrow(publisher.id, layout, timeout, loan));
}

sp_status sp_tensor_emit(sp_loan *loan, const sp_tensor_metadata *metadata, const sp_options *options, int64_t timeout, int *reached) {
    return ENTER(loan, goTensorEmit(loan, OR_DEFAULT(sp_tensor_metadata, metadata), IN(options), timeout, reached));
}

sp_status sp_tensor_subscriber_open(sp_session session, const char *key_expr, const sp_subscriber_config *config, sp_subscriber *subscriber) {
    return ENTER(key_expr && subscriber, goTensorSubscriberOpen(session.id, IN(key_expr), OR_DEFAULT(sp_subscriber_config, config), subscriber));
}

sp_status sp_tensor_recv(sp_subscriber subscriber, int64_t timeout, sp_sample *sample, sp_tensor *tensor) {
    return received(ENTER(sample && tensor, goTensorRecv(subscriber.id, timeout, sample, tensor)));
}
