// The floor: two cache lines, each written by one side and spun on by the other.
#include <stdint.h>

struct lane {
    _Alignas(128) _Atomic uint64_t word;
};

#include "bare.h"

static inline void peer_send(uint64_t value) { store(&out->word, value); }

static inline uint64_t peer_receive(void) {
    static uint64_t last;
    uint64_t value;
    while ((value = load(&in->word)) == last) {}
    return last = value;
}
