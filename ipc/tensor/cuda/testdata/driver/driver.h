/* A stand-in for libcuda.so.1, for tests. Its streams are threads, and its device
 * memory is memfds that the host cannot touch at their device addresses. It is
 * stricter than NVIDIA's: it takes only the flags that samepage means to pass, and a
 * stream that touches unmapped or read-only memory always faults its context. */
#include <pthread.h>
#include <stdbool.h>

#include "types.h"

#pragma GCC visibility push(hidden)

struct CUctx_st {
    int ordinal;
    CUresult fault;
    CUstream default_stream;
};

/* One lock guards everything. Every change that a thread may wait for is broadcast. */
extern pthread_mutex_t lock;
extern pthread_cond_t changed;
extern bool freeing; /* as with NVIDIA's, a call that waits for every stream stops all others */

static inline void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }
#define LOCKED pthread_mutex_t *held __attribute__((cleanup(unlock))) = &lock; pthread_mutex_lock(held)
#define REQUIRE(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define IN_CONTEXT LOCKED; while (freeing) pthread_cond_wait(&changed, &lock); REQUIRE(current(), INVALID_CONTEXT); if (current()->fault) return current()->fault

CUcontext current(void);
bool is_relaxed(void);
int physical_id(int ordinal);
void await_all_streams(void);

/* Returns where the host has the bytes that a stream would touch, or NULL. */
char *reach(CUdeviceptr address, size_t size, bool writing);
bool is_pageable(CUdeviceptr address);

#pragma GCC visibility pop
