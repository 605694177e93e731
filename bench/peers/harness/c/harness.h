// The line protocol and the timed loops, for the harnesses in C and C++.
// ../../README.md describes both. Each harness defines the peer_ functions.
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WORDS = 8, BATCH = 64, LEAD_NS = 200000 };
enum mode { POLL, BLOCK, STREAM, MIXED, KEYED, BATCHES, PACED, PACED_20K, START, MODES };

static struct {
    bool driver;
    enum mode mode;
    bool sleeps;        // receiving should block
    bool streams;       // the row is one of throughput
    uint64_t period_ns; // between paced messages, or else 0
    size_t bytes;
    const char *dir, *variant;
} job;

static uint64_t sent, received;

// peer_open returns the peer's version. It must not wait for the driver.
static const char *peer_open(void);
// peer_connect waits until a message that is sent will arrive.
static void peer_connect(void);
static inline void peer_send(uint64_t value);
static inline uint64_t peer_receive(void);
static void peer_close(void);

#define require(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))

__attribute__((noreturn, cold)) static void fail(const char *what, const char *file, int line) {
    fprintf(stderr, "%s:%d: expected %s (last system error: %m)\n", file, line, what);
    _Exit(1);
}

static inline void fill(void *payload, uint64_t value) {
    for (int i = 0; i < WORDS; i++) memcpy((char *)payload + 8 * i, &value, 8);
}

// checked returns the value that fill wrote.
static inline uint64_t checked(const void *payload) {
    uint64_t words[WORDS], differences = 0;
    memcpy(words, payload, sizeof words);
    for (int i = 1; i < WORDS; i++) differences |= words[i] ^ words[0];
    require(differences == 0);
    return words[0];
}

static inline uint64_t now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (uint64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

static inline void send_next(void) { peer_send(++sent); }
static inline void receive_next(void) { require(peer_receive() == ++received); }

#ifdef HAS_BATCHES
// These move up to n numbered messages, and return how many they moved.
static inline uint64_t peer_send_batch(uint64_t n);
static inline uint64_t peer_receive_batch(uint64_t n);
#endif

#ifdef HAS_MIXED
#include "mixed.h"
#endif

static void round_trips(uint64_t n) {
    if (job.driver) {
        while (n--) send_next(), receive_next();
    } else {
        while (n--) receive_next(), send_next();
    }
}

static void stream(uint64_t n) {
#ifdef HAS_BATCHES
    while (job.mode == BATCHES && n) {
        uint64_t most = n < BATCH ? n : (uint64_t)BATCH;
        n -= job.driver ? peer_send_batch(most) : peer_receive_batch(most);
    }
#endif
#ifdef HAS_MIXED
    if (job.mode == MIXED || job.mode == KEYED) {
        for (; job.driver && n; n--) peer_send_mixed(++sent);
        for (; n; n--) peer_receive_mixed(++received);
    }
#endif
    if (job.driver) {
        while (n--) send_next();
        receive_next();
    } else {
        while (n--) receive_next();
        send_next();
    }
}

static void send_paced(uint64_t n) {
    for (uint64_t due = now() + job.period_ns; n--; due += job.period_ns) {
        uint64_t early = due - LEAD_NS;
        struct timespec wake = {(time_t)(early / 1000000000), (long)(early % 1000000000)};
        if (job.period_ns > LEAD_NS) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
        while (now() < due) {}
        peer_send(due);
    }
}

static void receive_paced(uint64_t n) {
    uint64_t *delays = (uint64_t *)calloc(n, sizeof *delays);
    require(delays);
    for (uint64_t i = 0; i < n; i++) {
        uint64_t due = peer_receive();
        delays[i] = now() - due;
    }
    for (uint64_t i = 0; i < n; i++) printf("%" PRIu64 " ", delays[i]);
    free(delays);
}

static void slice(uint64_t n) {
    if (job.period_ns) {
        round_trips(1);
        (job.driver ? send_paced : receive_paced)(n);
        return;
    }
    void (*loop)(uint64_t) = job.streams ? stream : round_trips;
    loop(n / 16 + 1);
    uint64_t start = now();
    loop(n);
    printf("%" PRIu64, now() - start);
}

int main(int argc, char **argv) {
    static const char *const modes[MODES] = {"poll", "block", "stream", "mixed", "keyed", "batch", "paced", "paced20k", "start"};
    require(argc == 6);
    int mode = 0;
    while (strcmp(argv[2], modes[mode])) require(++mode < MODES);
    job.driver = !strcmp(argv[1], "driver");
    job.mode = (enum mode)mode;
    job.streams = mode == STREAM || mode == MIXED || mode == KEYED || mode == BATCHES;
    job.sleeps = mode != POLL && !job.streams;
    job.period_ns = mode == PACED ? 1000000 : mode == PACED_20K ? 50000 : 0;
    job.bytes = strtoull(argv[3], NULL, 10);
    job.dir = argv[4];
    job.variant = argv[5];
#ifdef HAS_MIXED
    if (mode == MIXED || mode == KEYED) read_traffic();
#else
    require(mode != MIXED && mode != KEYED);
#endif

    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%s\n", peer_open());
    if (job.mode == START && !job.driver) {
        receive_next();
        printf("%" PRIu64 "\n", now());
    } else {
        peer_connect();
        if (job.mode == START) send_next();
    }
    for (uint64_t n; scanf("%" SCNu64, &n) == 1; putchar('\n')) slice(n);
    peer_close();
}
