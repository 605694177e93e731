// A bare ring. Each slot carries its own stamp, so the reader never loads a cursor.
#include <stdint.h>

enum { SLOTS = 4096 };

struct slot {
    _Alignas(128) char payload[64];
    _Atomic uint64_t stamp;
};

struct lane {
    _Alignas(128) _Atomic uint64_t tail;
    struct slot slots[SLOTS];
};

#include "bare.h"

static inline void peer_send(uint64_t value) {
    static uint64_t head, limit;
    while (head == limit) limit = load(&out->tail) + SLOTS;
    struct slot *slot = &out->slots[head % SLOTS];
    fill(slot->payload, value);
    store(&slot->stamp, ++head);
}

static inline uint64_t peer_receive(void) {
    static uint64_t tail;
    struct slot *slot = &in->slots[tail++ % SLOTS];
    // Fetching the payload only after the stamp would cost a second crossing.
    while (load(&slot->stamp) != tail) __builtin_prefetch(slot->payload);
    uint64_t value = checked(slot->payload);
    store(&in->tail, tail);
    return value;
}
