/* samepage: zero-copy publish/subscribe between processes on one Linux machine.
 *
 * A handle is a number, checked at each use: one that is zeroed, used up or made
 * up gives SP_STALE. Any thread may use any handle. A NULL or zeroed configuration
 * is the default. Text is copied before a call returns. See docs/c.md. */
#ifndef SAMEPAGE_H
#define SAMEPAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Results */

typedef enum sp_status {
    SP_OK,
    SP_EMPTY,         /* no sample came in time */
    SP_END,           /* a publisher has gone: see sp_last_end */
    SP_TIMEOUT,       /* any other wait ran out of time */
    SP_FULL,          /* a FIFO had no room in time; nothing was published */
    SP_PARTIAL,       /* the same, but other subscribers have the sample */
    SP_EXHAUSTED,     /* the pool had no room in time */
    SP_HELD_LIMIT,    /* release samples before receiving more */
    SP_INTERRUPTED,   /* see sp_options.interruptible */
    SP_INVALID,       /* a bad argument, or one past a fixed limit; the call can never succeed */
    SP_INVALID_KEY,   /* a bad key or key expression, or a key that its publisher cannot publish */
    SP_TOO_LARGE,     /* a payload or attachment that could never fit */
    SP_LIMIT,         /* a shortage that may pass, as of descriptors or memory; try again later */
    SP_CLOSED,        /* closed during the call, or along with its session */
    SP_DISCONNECTED,  /* the subscriber will get nothing more */
    SP_STALE,         /* the handle is not, or is no longer, valid */
    SP_INDETERMINATE, /* a subscriber corrupted its lane, and may have the sample */
    SP_INCOMPATIBLE,  /* another format version, or a sample that is not a tensor */
    SP_FORKED,        /* this process was forked after the library was loaded */
    SP_FAILED,        /* anything else, such as a directory that cannot be made */
    SP_NO_SERVER,     /* no server took the call, so it has not run */
    SP_SERVER_DIED,   /* the server went away during the call, which may have run */
    SP_HANDLER,       /* the server answered with an error */
    SP_ABANDONED,     /* a GPU will never finish the tensor, since its producer died or failed */
    SP_DONE           /* a stream has no more replies */
} sp_status;

/* Explains this thread's last status other than SP_OK. Valid until its next call. */
const char *sp_last_error(void);

/* Returns what sessions must have in common to share a domain, or 0 in a forked child. */
int sp_format_version(void);

/* Timeouts are in nanoseconds. 0 never waits, and a negative one has no limit. */
#define SP_FOREVER INT64_C(-1)
#define SP_MILLISECONDS(n) ((n) * INT64_C(1000000))

/* Sessions */

typedef struct sp_session { uint64_t id; } sp_session;

typedef struct sp_session_config {
    const char *dir;   /* the domain; default $SAMEPAGE_DIR, else /dev/shm/samepage-<uid> */
    const char *name;  /* shown to peers; default the program's name */
    size_t pool_bytes; /* behind sp_session_put; default 256 MiB */
} sp_session_config;

typedef struct sp_options {
    const char *key;        /* a concrete key, for a publisher with wildcards */
    const char *encoding;   /* in place of the publisher's */
    const void *attachment; /* copied; NULL is none, which differs from empty */
    size_t attachment_size;
    int priority;           /* 0 to 32767 */
    bool interruptible;     /* a wait ends once a handler of SIGINT or SIGTERM has run */
    /* Runs in the calling thread, once, if the call is about to sleep, and must not call
     * samepage. An interpreter can thus keep its lock through a call that does not wait. */
    void (*before_sleep)(void *context);
    void *context;
} sp_options;

sp_status sp_session_open(const sp_session_config *config, sp_session *session);

/* Here and below, options and reached may be NULL. */
sp_status sp_session_put(sp_session session, const char *key, const void *payload, size_t size,
                         const sp_options *options, int64_t timeout, int *reached);
sp_status sp_session_delete(sp_session session, const char *key,
                            const sp_options *options, int64_t timeout, int *reached);

/* Stops the session's publishers and subscribers, whose handles must still be
 * closed. Loans and samples stay valid. */
sp_status sp_session_close(sp_session session);

/* Publishers */

typedef struct sp_publisher { uint64_t id; } sp_publisher;

enum { SP_ANYWHERE, SP_SESSION_LOCAL, SP_REMOTE };

typedef struct sp_publisher_config {
    size_t pool_bytes;        /* the budget, and so the largest payload; default 256 MiB */
    size_t slots, slot_bytes; /* instead, a fixed pool */
    const char *encoding;
    const char *require_group; /* while it has no member, publishing waits as for a full FIFO */
    int history;              /* samples of each key kept for late subscribers */
    int destination;          /* SP_ANYWHERE, SP_SESSION_LOCAL or SP_REMOTE */
    bool timestamps;
    bool exclusive;           /* a promise that no calls overlap, on loans too, but close and stats */
} sp_publisher_config;

typedef struct sp_publisher_stats {
    uint64_t published, subscribers, bytes_in_use;
    uint64_t redelivered, dropped; /* of the samples for groups */
} sp_publisher_stats;

typedef struct sp_loan {
    uint64_t id;
    void *data;  /* not zeroed; aligned to 64 bytes */
    size_t size; /* lower it to publish only the start */
} sp_loan;

sp_status sp_publisher_open(sp_session session, const char *key, const sp_publisher_config *config,
                            sp_publisher *publisher);
sp_status sp_wait_subscribers(sp_publisher publisher, int count, int64_t timeout);
sp_status sp_borrow(sp_publisher publisher, size_t size, int64_t timeout, sp_loan *loan);

/* Says whether this thread will retry a borrow that fails, as one does that waits in slices.
 * Otherwise a borrow that gives SP_EXHAUSTED counts as a refused loan, which shmctl reports. */
void sp_set_retrying(bool on);

/* Keeps only the bytes from data + from up to data + to, and sets data and size to those.
 * It is for a builder that works from the end of its buffer, as FlatBuffers does. */
sp_status sp_trim(sp_loan *loan, size_t from, size_t to);

/* These two use up the loan and zero it, whatever they return. */
sp_status sp_publish(sp_loan *loan, const sp_options *options, int64_t timeout, int *reached);
sp_status sp_discard(sp_loan *loan);

/* sp_publish, and if that succeeds, sp_borrow of the loan's original size with no
 * wait, at the cost of one call. The status is that of the publish: if the pool
 * has no room to spare, it is SP_OK and the loan is zeroed. */
sp_status sp_publish_next(sp_loan *loan, const sp_options *options, int64_t timeout, int *reached);

/* Borrows, copies and publishes. */
sp_status sp_put(sp_publisher publisher, const void *payload, size_t size,
                 const sp_options *options, int64_t timeout, int *reached);

/* Waits until FIFOs and groups have released or lost all that was published. */
sp_status sp_flush(sp_publisher publisher, int64_t timeout);
sp_status sp_publisher_get_stats(sp_publisher publisher, sp_publisher_stats *stats);

/* Both close the publisher; the first marks the end of its stream. Loans stay mapped. */
sp_status sp_publisher_end(sp_publisher publisher);
sp_status sp_publisher_close(sp_publisher publisher);

/* Subscribers */

typedef struct sp_subscriber { uint64_t id; } sp_subscriber;

enum {
    SP_DEFAULT_QUEUE, /* a ring of 256; in a group a FIFO of 4, and for tensors of 8 */
    SP_RING,          /* drops the oldest, and never holds up a publisher */
    SP_FIFO,          /* loses nothing; capacity 0 is a rendezvous */
    SP_BOUNDED_FIFO   /* misses a sample once a publisher has waited for block_at_most */
};

typedef struct sp_queue {
    int kind, capacity;
    int64_t block_at_most;
} sp_queue;

typedef struct sp_subscriber_config {
    sp_queue queue;
    const char *group; /* each sample goes to one of its members */
    int origin;       /* SP_ANYWHERE, SP_SESSION_LOCAL or SP_REMOTE */
    int max_held;     /* default 1024 */
    bool report_ends; /* receiving gives SP_END once for each publisher that goes */
    bool timestamps;
    bool exclusive;   /* a promise that no calls overlap, on samples too, but close and stats */
    int publishers;   /* that must come and go before sp_end.remaining is 0; it implies report_ends */
} sp_subscriber_config;

typedef struct sp_subscriber_stats {
    uint64_t received, missed, waiting, held, publishers;
    uint64_t stranded; /* jobs that a member gave back after their publisher had gone */
} sp_subscriber_stats;

/* What a sample points at is read-only, and is valid until it is released,
 * whoever closes or crashes meanwhile. */
typedef struct sp_sample {
    uint64_t id;
    const void *data;
    size_t size;
    const char *key, *encoding;
    const void *attachment; /* NULL if there is none */
    size_t attachment_size;
    uint64_t source;        /* one publisher; a restarted one is another */
    uint64_t sequence;      /* from 1, for each source */
    uint64_t missed;        /* from this source, since the last one received */
    int64_t time;           /* nanoseconds since 1970, or 0 if not stamped */
    int priority;
    bool deleted;           /* it came from sp_session_delete */
    bool redelivered;       /* a member of the group had it before, and did not finish it */
} sp_sample;

enum { SP_ENDED = 1, SP_CLOSED_WITHOUT_END, SP_DIED };

typedef struct sp_end {
    const char *key;
    uint64_t source;
    int cause;     /* one of the three above */
    int remaining; /* publishers that still match, or are still to come */
} sp_end;

sp_status sp_subscriber_open(sp_session session, const char *key_expr, const sp_subscriber_config *config,
                             sp_subscriber *subscriber);
sp_status sp_subscriber_add(sp_subscriber subscriber, const char *key_expr);
sp_status sp_subscriber_remove(sp_subscriber subscriber, const char *key_expr);

/* Zeroes the sample if it fails. */
sp_status sp_recv(sp_subscriber subscriber, int64_t timeout, sp_sample *sample);

/* sp_release, unless the sample is zeroed, and then sp_recv, at the cost of one call. */
sp_status sp_recv_next(sp_subscriber subscriber, int64_t timeout, sp_sample *sample);

/* Both release and zero the sample. In a group, sp_release says that the job is done, and
 * sp_forfeit has it given out again at once, perhaps to this member. After three tries that
 * fail, it is dropped. */
sp_status sp_release(sp_sample *sample);
sp_status sp_forfeit(sp_sample *sample);

/* Says what became of a job, and leaves the sample valid until it is released. Only a
 * job's first outcome counts. A declined job was not started, and does not count as a try. */
enum { SP_JOB_DONE, SP_JOB_FORFEITED, SP_JOB_DECLINED };
sp_status sp_conclude(const sp_sample *sample, int outcome);

/* Describes this thread's last SP_END. Valid until its next call. */
const sp_end *sp_last_end(void);

/* Gives a new descriptor, for the caller to poll and close but never read. It is
 * readable from when there is something to receive until receiving gives SP_EMPTY,
 * and for good once the subscriber is closed or disconnected. */
sp_status sp_subscriber_open_fd(sp_subscriber subscriber, int *fd);
sp_status sp_subscriber_get_stats(sp_subscriber subscriber, sp_subscriber_stats *stats);

/* Takes no new samples. After those that wait, receiving gives SP_DISCONNECTED. */
sp_status sp_subscriber_drain(sp_subscriber subscriber);
sp_status sp_subscriber_close(sp_subscriber subscriber);

/* Batches, which share the cost of a call. Each count is from 1 to SP_MAX_BATCH. */

enum { SP_MAX_BATCH = 64 };

/* Borrows up to count loans, and zeroes the rest. It waits only for the first. */
sp_status sp_borrow_batch(sp_publisher publisher, size_t size, int64_t timeout, sp_loan *loans, int count, int *borrowed);

/* Publishes one publisher's loans in order, and uses up all of them, whatever it
 * returns. Published, which may be NULL, is how many went out. */
sp_status sp_publish_batch(sp_loan *loans, int count, const sp_options *options, int64_t timeout, int *published);

/* sp_release_batch, and then receives up to count samples. It waits only for the first. */
sp_status sp_recv_batch(sp_subscriber subscriber, int64_t timeout, sp_sample *samples, int count, int *received);

/* Releases and zeroes those that are not zeroed. */
sp_status sp_release_batch(sp_sample *samples, int count);

/* Tensors. Their publishers, loans, subscribers and samples are
 * the types above, and are waited for, counted, released and closed alike. */

enum { SP_MAX_RANK = 8 };
enum { SP_INT, SP_UINT, SP_FLOAT, SP_OPAQUE, SP_BFLOAT, SP_COMPLEX, SP_BOOL }; /* DLPack's codes */
enum { SP_HOST, SP_PINNED, SP_DEVICE, SP_MANAGED };                           /* kinds of memory */
enum { SP_FLAG_INVALID = 1, SP_FLAG_DEGRADED = 2 };

typedef struct sp_dtype {
    uint8_t code, bits;
    uint16_t lanes;
} sp_dtype;

typedef struct sp_layout {
    sp_dtype dtype;
    int rank;
    int64_t shape[SP_MAX_RANK];
    int64_t strides[SP_MAX_RANK]; /* in bytes; to borrow, all 0 is row-major */
} sp_layout;

typedef struct sp_tensor_publisher_config {
    size_t slot_bytes;        /* required */
    size_t slots;             /* default 16 */
    sp_dtype dtype;           /* the only one admitted; zeroed admits any */
    const int64_t *max_shape; /* unless NULL, fixes the rank and bounds each axis */
    int rank;                 /* of max_shape */
    const char *clock;        /* with one, every tensor needs a capture time; without, none may have one */
    bool clock_health;        /* allows sp_tensor_report_health */
    int memory, device;       /* SP_HOST; or SP_PINNED or SP_DEVICE, with the number of a GPU */
} sp_tensor_publisher_config;

typedef struct sp_tensor_metadata {
    const char *clock; /* of capture_time, or NULL for none */
    int64_t capture_time;
    uint64_t frame_id;
    uint8_t trace_id[16];
    uint32_t flags;
} sp_tensor_metadata;

/* The elements are the sample's data, and the clock's name lasts as long. Unless they
 * are in host memory, that is NULL until sp_tensor_wait or sp_tensor_sync. */
typedef struct sp_tensor {
    sp_layout layout;
    sp_tensor_metadata metadata;
    int memory;
    int device; /* this process's number for the GPU, or -1 unless it has mapped device memory */
} sp_tensor;

sp_status sp_tensor_publisher_open(sp_session session, const char *key, const sp_tensor_publisher_config *config,
                                   sp_publisher *publisher);

/* Fills in the layout's strides. */
sp_status sp_tensor_borrow(sp_publisher publisher, sp_layout *layout, int64_t timeout, sp_loan *loan);

/* Like sp_publish. The metadata may be NULL. Of the options, only those for waiting apply. */
sp_status sp_tensor_emit(sp_loan *loan, const sp_tensor_metadata *metadata, const sp_options *options,
                         int64_t timeout, int *reached);

/* Of the configuration, only queue, max_held and publishers apply. Ends are always reported. */
sp_status sp_tensor_subscriber_open(sp_session session, const char *key_expr, const sp_subscriber_config *config,
                                    sp_subscriber *subscriber);
sp_status sp_tensor_recv(sp_subscriber subscriber, int64_t timeout, sp_sample *sample, sp_tensor *tensor);

/* The health of a capture clock. Reports take no slot, and never wait. */

enum { SP_HEALTHY, SP_DEGRADED, SP_UNHEALTHY };
enum {
    SP_REASON_NONE, /* with SP_HEALTHY, and only with it */
    SP_REASON_LOCK_LOST, SP_REASON_PHASE_ERROR, SP_REASON_RATE_ERROR, SP_REASON_CALIBRATION_EXPIRED, SP_REASON_STALLED,
    SP_REASON_REGRESSION, SP_REASON_SOURCE_FAULT, SP_REASON_MONITOR_FAULT, SP_REASON_UNSPECIFIED
};

typedef struct sp_clock_health {
    bool reported; /* if false, the other fields mean nothing */
    int health, reason;
    int64_t age;   /* in nanoseconds */
} sp_clock_health;

sp_status sp_tensor_report_health(sp_publisher publisher, int health, int reason);

/* Gives the latest report on a concrete key. */
sp_status sp_tensor_get_health(sp_subscriber subscriber, const char *key, sp_clock_health *health);

/* Tensors on a GPU; see docs/gpu.md. A stream is a CUstream or cudaStream_t of a
 * primary context. 0 is the host, so CUDA's default stream is 1. A call that uses up a loan
 * or sample first waits for any commit, copy or wait that another thread is making on it. */

/* Says that the tensor is ready once the stream gets here. A loan that a stream has
 * been given needs this once, before it is emitted or discarded. */
sp_status sp_tensor_commit(const sp_loan *loan, uintptr_t stream);

typedef struct sp_tensor_source {
    const void *data; /* contiguous, with the loan's type and shape */
    int memory;
    uintptr_t stream; /* that produces it, or 0 for SP_HOST and SP_PINNED */
    /* Unless NULL, runs once the source is no longer needed, on any thread, if the call succeeded. */
    void (*done)(void *context);
    void *context;
} sp_tensor_source;

/* Fills a contiguous loan, in order on the source's stream, and commits it. */
sp_status sp_tensor_copy(const sp_loan *loan, const sp_tensor_source *source);

/* Makes a stream wait until the tensor is written, and sets the sample's data for that
 * stream to read. sp_release then takes effect when the stream has done all that it
 * has been given. The stream goes on if the producer dies; sp_tensor_sync tells. */
sp_status sp_tensor_wait(sp_sample *sample, uintptr_t stream);

/* Waits on the host until the tensor is written, and sets the sample's data. It gives
 * SP_TIMEOUT while the tensor is pending, and SP_ABANDONED if it is not to be trusted.
 * The data stays NULL if this process cannot map it, and sp_tensor_wait then says why. */
sp_status sp_tensor_sync(sp_sample *sample, int64_t timeout);

/* Calls. A call runs at most once, and its timeout reaches the server. */

typedef struct sp_client { uint64_t id; } sp_client;
typedef struct sp_stream { uint64_t id; } sp_stream;
typedef struct sp_server { uint64_t id; } sp_server;

/* pool_bytes is the budget for requests; 0 is 256 MiB. */
sp_status sp_client_open(sp_session session, const char *key, size_t pool_bytes, sp_client *client);
sp_status sp_wait_server(sp_client client, int64_t timeout);
sp_status sp_client_borrow(sp_client client, size_t size, int64_t timeout, sp_loan *request);

/* These two use up the loan. Release each reply. Here and below, only the options for
 * waiting apply, and a client runs before_sleep whether or not it goes on to sleep. */
sp_status sp_call(sp_loan *request, const sp_options *options, int64_t timeout, sp_sample *reply);
sp_status sp_stream_open(sp_loan *request, const sp_options *options, int64_t timeout, sp_stream *stream);

/* sp_call and sp_stream_open for event loops: they do not wait, and sp_stream_recv then gives
 * SP_EMPTY in place of waiting. Until the stream is closed, 1 is added to the
 * caller's eventfd whenever a reply, an error or the end has come. */
sp_status sp_call_start(sp_loan *request, int64_t timeout, int eventfd, sp_stream *stream);
sp_status sp_stream_start(sp_loan *request, int64_t timeout, int eventfd, sp_stream *stream);

/* Gives the next reply, or SP_DONE after the last. It waits within the timeout of the whole
 * stream, and is for one thread at a time. */
sp_status sp_stream_recv(sp_stream stream, const sp_options *options, sp_sample *reply);

/* These close their handle, and cancel its calls that are under way. */
sp_status sp_stream_close(sp_stream stream);
sp_status sp_client_close(sp_client client);

typedef struct sp_server_config {
    int concurrency;   /* the most calls taken and not yet answered; default 1 */
    size_t pool_bytes; /* for the replies to each client; default 256 MiB */
} sp_server_config;

/* A request's memory is valid until it is answered. Discard the loans that it does not send. */
typedef struct sp_request {
    uint64_t id;
    const char *key;
    const void *data;
    size_t size;
    int64_t deadline; /* nanoseconds since 1970, or 0 for none */
} sp_request;

sp_status sp_server_open(sp_session session, const char *key_expr, const sp_server_config *config, sp_server *server);

/* Gives the next call, or SP_EMPTY. Every call must be answered, even after close. */
sp_status sp_accept(sp_server server, int64_t timeout, sp_request *request);

/* Like sp_subscriber_open_fd, for sp_accept. */
sp_status sp_server_open_fd(sp_server server, int *fd);

/* Gives the request's key and data as a sample, valid past the answer until it is released. */
sp_status sp_request_retain(const sp_request *request, sp_sample *sample);

/* These give SP_DISCONNECTED once nobody waits for the answer. sp_request_check does nothing
 * else, sp_reply_borrow lends memory for a reply, and sp_reply_part streams one. Those two wait
 * while the caller is behind, until another thread answers. */
sp_status sp_request_check(const sp_request *request);
sp_status sp_reply_borrow(const sp_request *request, size_t size, const sp_options *options, sp_loan *reply);
sp_status sp_reply_part(const sp_request *request, sp_loan *reply, const sp_options *options);

/* These answer the request and zero it. SP_DISCONNECTED means that the caller has cancelled,
 * gone or run out of time. After SP_OK it gets the answer, even if this process exits at once.
 * A reply, which may be NULL for none, therefore waits while the caller is behind. An error
 * does not, so that it can end a stream that nobody reads; that caller gets SP_SERVER_DIED
 * instead if the server closes before it has caught up. */
sp_status sp_reply(sp_request *request, sp_loan *reply);
sp_status sp_reply_error(sp_request *request, const char *message);

/* sp_reply with options for the wait. Without wait, as in an event loop, it gives
 * SP_FULL if the caller is behind, and the reply goes out later unless the server closes. */
sp_status sp_reply_with(sp_request *request, sp_loan *reply, const sp_options *options, bool wait);

/* Takes no more calls, so that sp_accept gives SP_CLOSED, and waits until those that were
 * accepted have been answered. After SP_TIMEOUT it can be called again. Close the server
 * afterwards. Either way, calls that were not accepted go to other servers. */
sp_status sp_server_shutdown(sp_server server, int64_t timeout);

/* Closes the server, and cancels the calls that are under way. */
sp_status sp_server_close(sp_server server);

#ifdef __cplusplus
}
#endif
#endif
