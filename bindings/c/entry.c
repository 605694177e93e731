/* The public functions. Each checks what must be known before entering Go, which
 * a forked child cannot do at all. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "_cgo_export.h"
#include "private.h"

/* A Go library's thread-local storage is static, and dlopen has little of that to
 * give, so texts are on the heap. */
static _Thread_local const char *last_error = "";
static _Thread_local sp_end last_end;
static _Thread_local bool retrying;
static pthread_key_t message_key, end_key;

__attribute__((constructor)) static void make_keys(void) {
    pthread_key_create(&message_key, free);
    pthread_key_create(&end_key, free);
}

/* Copies text for the calling thread, and frees the copy that it had under that key. */
static const char *copy_for_thread(pthread_key_t key, const char *text, size_t size) {
    char *copy = strndup(size ? text : "", size);
    free(pthread_getspecific(key));
    pthread_setspecific(key, copy);
    return copy ? copy : "";
}

const char *sp_last_error(void) { return last_error; }
const sp_end *sp_last_end(void) { return &last_end; }

void sp_set_retrying(bool on) { retrying = on; }

void set_last_error(const char *text, size_t size) { last_error = copy_for_thread(message_key, text, size); }

void set_last_end(const char *key, size_t size, uint64_t source, int cause, int remaining) {
    last_end = (sp_end){copy_for_thread(end_key, key, size), source, cause, remaining};
}

void run_before_sleep(const sp_options *options) { options->before_sleep(options->context); }

/* Returns a status that C has decided on, with a constant text for sp_last_error. */
static sp_status fail_with(sp_status status, const char *why) {
    last_error = why;
    return status;
}

static const char after_fork[] =
    "samepage: this process was forked from one that had started samepage's runtime, which a fork does not copy; "
    "start it with exec (in Python, multiprocessing's \"spawn\" method), or fork earlier";

/* Makes a call into Go, unless this is a forked child or a pointer that it needs is NULL. */
#define ENTER(needed, call) \
    (forked ? fail_with(SP_FORKED, after_fork) \
     : (needed) ? (sp_status)(call) \
                : fail_with(SP_INVALID, "samepage: a pointer is NULL; the call needs " #needed))

#define ENTER_BATCH(needed, count, call) \
    ((count) >= 1 && (count) <= SP_MAX_BATCH ? ENTER(needed, call) \
                                             : fail_with(SP_INVALID, "samepage: a batch's count is from 1 to SP_MAX_BATCH"))

/* Drops const, since cgo cannot declare const parameters. */
#define IN(pointer) ((void *)(pointer))

/* Stands in a zeroed struct for a NULL one. */
#define OR_DEFAULT(type, pointer) ((pointer) ? (type *)(pointer) : &(type){0})

/* Adds the text for SP_EMPTY, since polling is too frequent for Go to do that each time. */
static sp_status explain_empty(sp_status status) {
    return status == SP_EMPTY ? fail_with(status, "samepage: nothing came in time") : status;
}

int sp_format_version(void) { return forked ? 0 : goFormatVersion(); }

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
    return ENTER(loan, goBorrow(publisher.id, size, timeout, retrying, loan));
}

sp_status sp_publish(sp_loan *loan, const sp_options *options, int64_t timeout, int *reached) {
    return ENTER(loan, goPublish(loan, IN(options), timeout, reached, false));
}

sp_status sp_publish_next(sp_loan *loan, const sp_options *options, int64_t timeout, int *reached) {
    return ENTER(loan, goPublish(loan, IN(options), timeout, reached, true));
}

sp_status sp_trim(sp_loan *loan, size_t from, size_t to) { return ENTER(loan, goTrim(loan, from, to)); }
sp_status sp_discard(sp_loan *loan) { return ENTER(loan, goDiscard(loan)); }

sp_status sp_put(sp_publisher publisher, const void *payload, size_t size, const sp_options *options, int64_t timeout, int *reached) {
    return ENTER(payload || !size, goPut(publisher.id, IN(payload), size, IN(options), timeout, reached));
}

sp_status sp_flush(sp_publisher publisher, int64_t timeout) { return ENTER(true, goFlush(publisher.id, timeout)); }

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
    return explain_empty(ENTER(sample, goRecvNext(subscriber.id, timeout, sample)));
}

sp_status sp_release(sp_sample *sample) { return ENTER(sample, goRelease(sample)); }
sp_status sp_forfeit(sp_sample *sample) { return ENTER(sample, goForfeit(sample)); }
sp_status sp_conclude(const sp_sample *sample, int outcome) { return ENTER(sample, goConclude(sample->id, outcome)); }
sp_status sp_subscriber_open_fd(sp_subscriber subscriber, int *fd) { return ENTER(fd, goSubscriberOpenFD(subscriber.id, fd)); }

sp_status sp_subscriber_get_stats(sp_subscriber subscriber, sp_subscriber_stats *stats) {
    return ENTER(stats, goSubscriberStats(subscriber.id, stats));
}

sp_status sp_subscriber_drain(sp_subscriber subscriber) { return ENTER(true, goSubscriberDrain(subscriber.id)); }
sp_status sp_subscriber_close(sp_subscriber subscriber) { return ENTER(true, goSubscriberClose(subscriber.id)); }

sp_status sp_borrow_batch(sp_publisher publisher, size_t size, int64_t timeout, sp_loan *loans, int count, int *borrowed) {
    return ENTER_BATCH(loans && borrowed, count, goBorrowBatch(publisher.id, size, timeout, loans, count, borrowed));
}

sp_status sp_publish_batch(sp_loan *loans, int count, const sp_options *options, int64_t timeout, int *published) {
    return ENTER_BATCH(loans, count, goPublishBatch(loans, count, IN(options), timeout, published));
}

sp_status sp_recv_batch(sp_subscriber subscriber, int64_t timeout, sp_sample *samples, int count, int *got) {
    return explain_empty(ENTER_BATCH(samples && got, count, goRecvBatch(subscriber.id, timeout, samples, count, got)));
}

sp_status sp_release_batch(sp_sample *samples, int count) { return ENTER_BATCH(samples, count, goReleaseBatch(samples, count)); }

sp_status sp_tensor_publisher_open(sp_session session, const char *key, const sp_tensor_publisher_config *config, sp_publisher *publisher) {
    return ENTER(key && config && publisher, goTensorPublisherOpen(session.id, IN(key), IN(config), publisher));
}

sp_status sp_tensor_borrow(sp_publisher publisher, sp_layout *layout, int64_t timeout, sp_loan *loan) {
    return ENTER(layout && loan, goTensorBorrow(publisher.id, layout, timeout, retrying, loan));
}

sp_status sp_tensor_emit(sp_loan *loan, const sp_tensor_metadata *metadata, const sp_options *options, int64_t timeout, int *reached) {
    return ENTER(loan, goTensorEmit(loan, OR_DEFAULT(sp_tensor_metadata, metadata), IN(options), timeout, reached));
}

sp_status sp_tensor_subscriber_open(sp_session session, const char *key_expr, const sp_subscriber_config *config, sp_subscriber *subscriber) {
    return ENTER(key_expr && subscriber, goTensorSubscriberOpen(session.id, IN(key_expr), OR_DEFAULT(sp_subscriber_config, config), subscriber));
}

sp_status sp_tensor_recv(sp_subscriber subscriber, int64_t timeout, sp_sample *sample, sp_tensor *tensor) {
    return explain_empty(ENTER(sample && tensor, goTensorRecv(subscriber.id, timeout, sample, tensor)));
}

sp_status sp_tensor_report_health(sp_publisher publisher, int health, int reason) {
    return ENTER(true, goTensorReportHealth(publisher.id, health, reason));
}

sp_status sp_tensor_get_health(sp_subscriber subscriber, const char *key, sp_clock_health *health) {
    return ENTER(key && health, goTensorGetHealth(subscriber.id, IN(key), health));
}

sp_status sp_tensor_commit(const sp_loan *loan, uintptr_t stream) { return ENTER(loan, goTensorCommit(IN(loan), stream)); }

sp_status sp_tensor_copy(const sp_loan *loan, const sp_tensor_source *source) {
    return ENTER(loan && source && (source->data || !loan->size), goTensorCopy(IN(loan), IN(source)));
}

sp_status sp_tensor_wait(sp_sample *sample, uintptr_t stream) { return ENTER(sample, goTensorWait(sample, stream)); }
sp_status sp_tensor_sync(sp_sample *sample, int64_t timeout) { return ENTER(sample, goTensorSync(sample, timeout)); }

sp_status sp_client_open(sp_session session, const char *key, size_t pool_bytes, sp_client *client) {
    return ENTER(key && client, goClientOpen(session.id, IN(key), pool_bytes, client));
}

sp_status sp_wait_server(sp_client client, int64_t timeout) { return ENTER(true, goWaitServer(client.id, timeout)); }

sp_status sp_client_borrow(sp_client client, size_t size, int64_t timeout, sp_loan *request) {
    return ENTER(request, goClientBorrow(client.id, size, timeout, retrying, request));
}

sp_status sp_call(sp_loan *request, const sp_options *options, int64_t timeout, sp_sample *reply) {
    return ENTER(request && reply, goCall(request, IN(options), timeout, reply));
}

sp_status sp_stream_open(sp_loan *request, const sp_options *options, int64_t timeout, sp_stream *stream) {
    return ENTER(request && stream, goStreamOpen(request, IN(options), timeout, stream));
}

sp_status sp_call_start(sp_loan *request, int64_t timeout, int eventfd, sp_stream *stream) {
    return ENTER(request && stream, goStreamStart(request, timeout, eventfd, false, stream));
}

sp_status sp_stream_start(sp_loan *request, int64_t timeout, int eventfd, sp_stream *stream) {
    return ENTER(request && stream, goStreamStart(request, timeout, eventfd, true, stream));
}

sp_status sp_stream_recv(sp_stream stream, const sp_options *options, sp_sample *reply) {
    const sp_status status = ENTER(reply, goStreamRecv(stream.id, IN(options), reply));
    return status == SP_DONE ? fail_with(status, "samepage: the stream has no more replies") : explain_empty(status);
}

sp_status sp_stream_close(sp_stream stream) { return ENTER(true, goStreamClose(stream.id)); }
sp_status sp_client_close(sp_client client) { return ENTER(true, goClientClose(client.id)); }

sp_status sp_server_open(sp_session session, const char *key_expr, const sp_server_config *config, sp_server *server) {
    return ENTER(key_expr && server, goServerOpen(session.id, IN(key_expr), OR_DEFAULT(sp_server_config, config), server));
}

sp_status sp_accept(sp_server server, int64_t timeout, sp_request *request) {
    return explain_empty(ENTER(request, goAccept(server.id, timeout, request)));
}

sp_status sp_server_open_fd(sp_server server, int *fd) { return ENTER(fd, goServerOpenFD(server.id, fd)); }

sp_status sp_request_retain(const sp_request *request, sp_sample *sample) {
    return ENTER(request && sample, goRequestRetain(request->id, sample));
}

sp_status sp_request_check(const sp_request *request) { return ENTER(request, goRequestCheck(request->id)); }

sp_status sp_reply_borrow(const sp_request *request, size_t size, const sp_options *options, sp_loan *reply) {
    return ENTER(request && reply, goReplyBorrow(request->id, size, IN(options), reply));
}

sp_status sp_reply_part(const sp_request *request, sp_loan *reply, const sp_options *options) {
    return ENTER(request && reply, goReplyPart(request->id, reply, IN(options)));
}

sp_status sp_reply_with(sp_request *request, sp_loan *reply, const sp_options *options, bool wait) {
    return ENTER(request, goAnswer(request, reply, NULL, IN(options), wait));
}

sp_status sp_reply(sp_request *request, sp_loan *reply) { return sp_reply_with(request, reply, NULL, true); }

sp_status sp_reply_error(sp_request *request, const char *message) {
    const sp_status status = ENTER(request && message, goAnswer(request, NULL, IN(message), NULL, false));
    return status == SP_FULL ? SP_OK : status;
}

sp_status sp_server_shutdown(sp_server server, int64_t timeout) { return ENTER(true, goServerShutdown(server.id, timeout)); }
sp_status sp_server_close(sp_server server) { return ENTER(true, goServerClose(server.id)); }
