/* Streams and events. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

struct work {
    enum { COPY, FILL, WRITE, WAIT } kind;
    CUdeviceptr to, from;
    size_t size;
    uint64_t value;
    bool pageable_to;
    char *staged; /* a pageable source, which is read at once */
    struct work *next;
};

/* A destroyed stream keeps its memory, so that using it aborts. */
struct CUstream_st {
    CUcontext context;
    struct work *first, **end;
    uint64_t given, done;
    bool destroyed, capturing;
    CUstream next;
};

struct CUevent_st {
    CUcontext context;
    CUstream stream;
    uint64_t position;
};

static CUstream streams;
bool freeing;

/* Returns false if the work has to wait. */
static bool perform(CUcontext context, const struct work *w) {
    char *to = w->pageable_to ? (char *)w->to : reach(w->to, w->size, w->kind != WAIT);
    const char *from = w->kind != COPY ? to : w->staged ?: reach(w->from, w->size, false);
    if (!to || !from) context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (context->fault) return true;
    switch (w->kind) {
    case COPY: memmove(to, from, w->size); break;
    case FILL: for (size_t i = 0; i < w->size / 4; i++) ((uint32_t *)to)[i] = (uint32_t)w->value; break;
    case WRITE: __atomic_store_n((uint64_t *)to, w->value, __ATOMIC_SEQ_CST); break;
    case WAIT: return (int64_t)(__atomic_load_n((uint64_t *)to, __ATOMIC_SEQ_CST) - w->value) >= 0;
    }
    return true;
}

static void *run(void *stream) {
    LOCKED;
    for (CUstream s = stream; s->first || !s->destroyed;) {
        struct work *w = s->first;
        if (!w) {
            pthread_cond_wait(&changed, &lock);
        } else if (perform(s->context, w)) {
            if (!(s->first = w->next)) s->end = &s->first;
            s->done++, free(w->staged), free(w);
            pthread_cond_broadcast(&changed);
        } else {
            pthread_mutex_unlock(&lock), usleep(20), pthread_mutex_lock(&lock);
        }
    }
    return NULL;
}

static CUstream create(void) {
    CUstream s = malloc(sizeof *s);
    *s = (struct CUstream_st){.context = current(), .end = &s->first, .next = streams};
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, s) || pthread_detach(thread)) abort();
    return streams = s;
}

static CUstream resolve(CUstream s) {
    if (s == CU_STREAM_LEGACY) return !current() ? NULL : current()->default_stream ?: (current()->default_stream = create());
    if ((uintptr_t)s <= 2 || s->destroyed) abort(); /* 2 is another stream on each thread */
    return s;
}

#define ON_STREAM IN_CONTEXT; stream = resolve(stream); REQUIRE(stream->context == current(), INVALID_HANDLE)

static CUresult await(CUstream s, uint64_t position) {
    while (freeing || (s && s->done < position)) pthread_cond_wait(&changed, &lock);
    return current()->fault;
}

void await_all_streams(void) {
    freeing = true;
    for (CUstream s = streams; s; s = s->next) {
        while (s->context == current() && s->done < s->given) pthread_cond_wait(&changed, &lock);
    }
    freeing = false, pthread_cond_broadcast(&changed);
}

static CUresult enqueue(CUstream s, struct work w) {
    *s->end = memcpy(malloc(sizeof w), &w, sizeof w);
    s->end = &(*s->end)->next, s->given++;
    pthread_cond_broadcast(&changed);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned int flags) {
    IN_CONTEXT;
    REQUIRE(flags == CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    return *stream = create(), CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ON_STREAM;
    stream->destroyed = true, pthread_cond_broadcast(&changed);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    LOCKED;
    REQUIRE(stream = resolve(stream), INVALID_CONTEXT);
    return *context = stream->context, CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ON_STREAM;
    REQUIRE(mode == CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
    return stream->capturing = true, CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ON_STREAM;
    return stream->capturing = false, *graph = NULL, CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ON_STREAM;
    return *status = (CUstreamCaptureStatus)stream->capturing, CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
    ON_STREAM;
    if (stream->capturing) abort(); /* it would spoil the capture */
    return stream->done < stream->given ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ON_STREAM;
    return await(stream, stream->given);
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned int flags) {
    ON_STREAM;
    REQUIRE(flags == CU_STREAM_WRITE_VALUE_DEFAULT && address % 8 == 0, INVALID_VALUE);
    return enqueue(stream, (struct work){.kind = WRITE, .to = address, .size = 8, .value = value});
}

CUresult cuStreamWaitValue64(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned int flags) {
    ON_STREAM;
    REQUIRE(flags == CU_STREAM_WAIT_VALUE_GEQ && address % 8 == 0, INVALID_VALUE);
    return enqueue(stream, (struct work){.kind = WAIT, .to = address, .size = 8, .value = value});
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    ON_STREAM;
    char *staged = is_pageable(from) ? memcpy(malloc(size), (void *)from, size) : NULL;
    return enqueue(stream, (struct work){.kind = COPY, .to = to, .from = from, .size = size, .pageable_to = is_pageable(to), .staged = staged});
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned int value, size_t count, CUstream stream) {
    ON_STREAM;
    return enqueue(stream, (struct work){.kind = FILL, .to = to, .size = 4 * count, .value = value});
}

CUresult cuEventCreate(CUevent *event, unsigned int flags) {
    IN_CONTEXT;
    REQUIRE(flags == (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), INVALID_VALUE);
    *event = calloc(1, sizeof **event);
    return (*event)->context = current(), CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ON_STREAM;
    REQUIRE(event->context == current(), INVALID_HANDLE);
    if (stream->capturing) abort(); /* it would join the graph */
    return event->stream = stream, event->position = stream->given, CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    IN_CONTEXT;
    if (!is_relaxed()) abort(); /* it could spoil another thread's capture */
    return await(event->stream, event->position);
}
