// What the bare harnesses share: one struct lane for each direction, in a mapped file.
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"

#define load(word) atomic_load_explicit(word, memory_order_acquire)
#define store(word, value) atomic_store_explicit(word, value, memory_order_release)

static struct lane *out, *in;

static const char *peer_open(void) {
    size_t bytes = 2 * sizeof(struct lane);
    require(chdir(job.dir) == 0);
    int file = open("lanes", O_RDWR | O_CREAT, 0600);
    require(file >= 0 && ftruncate(file, bytes) == 0);
    struct lane *lanes = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    require(lanes != MAP_FAILED);
    out = &lanes[job.driver], in = &lanes[!job.driver];
    return "cc " __VERSION__;
}

static void peer_connect(void) {}
static void peer_close(void) {}
