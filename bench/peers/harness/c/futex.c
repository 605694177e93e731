// A bare futex: the receiver sleeps at once, and the sender always wakes it.
#include <linux/futex.h>
#include <stdint.h>
#include <sys/syscall.h>

// There is no flow control: a paced slice is shorter than this.
enum { SLOTS = 2048 };

struct lane {
    _Alignas(128) _Atomic uint32_t head;
    _Alignas(128) char slots[SLOTS][64];
};

#include "bare.h"

static inline void peer_send(uint64_t value) {
    static uint32_t head;
    fill(out->slots[head % SLOTS], value);
    store(&out->head, ++head);
    syscall(SYS_futex, &out->head, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static inline uint64_t peer_receive(void) {
    static uint32_t tail;
    while (load(&in->head) == tail) syscall(SYS_futex, &in->head, FUTEX_WAIT, tail, NULL, NULL, 0);
    return checked(in->slots[tail++ % SLOTS]);
}
