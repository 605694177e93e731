// A bare ring of adjacent payloads, whose cursors move once per batch.
#include <stdint.h>

enum { SLOTS = 4096 };

struct lane {
    _Alignas(128) _Atomic uint64_t head;
    _Alignas(128) _Atomic uint64_t tail;
    _Alignas(128) char slots[SLOTS][64];
};

#define HAS_BATCHES
#include "bare.h"

static uint64_t head, tail;

static inline void await_room(uint64_t n) {
    static uint64_t limit;
    while (head + n > limit) limit = load(&out->tail) + SLOTS;
}

static inline void await_messages(uint64_t n) {
    static uint64_t limit;
    while (tail + n > limit) limit = load(&in->head);
}

static inline uint64_t peer_send_batch(uint64_t n) {
    await_room(n);
    char(*slots)[64] = out->slots;
    for (uint64_t i = 0, first = head, value = sent; i < n; i++) fill(slots[(first + i) % SLOTS], ++value);
    sent += n;
    store(&out->head, head += n);
    return n;
}

static inline uint64_t peer_receive_batch(uint64_t n) {
    await_messages(n);
    for (uint64_t i = 0; i < n; i++) require(checked(in->slots[(tail + i) % SLOTS]) == received + i + 1);
    received += n;
    store(&in->tail, tail += n);
    return n;
}

static inline void peer_send(uint64_t value) {
    await_room(1);
    fill(out->slots[head % SLOTS], value);
    store(&out->head, ++head);
}

static inline uint64_t peer_receive(void) {
    await_messages(1);
    uint64_t value = checked(in->slots[tail % SLOTS]);
    store(&in->tail, ++tail);
    return value;
}
