// What a forked child inherits. The library takes its parent's pools away from it,
// since the parent goes on to reuse them, so it gets copies of what was held.
#pragma once

#include <sys/mman.h>

#include <array>

#include "memory.h"

struct Extent {
    const void *start;
    size_t size;
};

// Returns the parts of a pool that Python can reach through a loan or a sample.
inline std::array<Extent, 2> extents_of(const Memory &m) {
    if (m.loan.id) return {{{m.loan.data, m.loan.size}, {}}};
    return {{{m.sample.data, m.sample.size}, {m.sample.attachment, m.sample.attachment_size}}};
}

// Copies every loan and sample that is held. It runs before the fork, after which the parent may release them at once.
inline void copy_held_memory() {
    for (Memory *m = Memory::newest; m; m = m->older) {
        if (m->kind != SP_HOST || m->lost) continue; // a GPU's driver may keep its memory from a child
        auto copy = std::make_unique<std::string>();
        for (const Extent &e : extents_of(*m)) {
            if (e.size) copy->append(static_cast<const char *>(e.start), e.size);
        }
        m->copy = std::move(copy);
    }
}

inline void drop_copies() {
    for (Memory *m = Memory::newest; m; m = m->older) m->copy.reset();
}

// Writes bytes to the private, inaccessible pages that the library has left in a pool's place.
inline bool restore(const Extent &e, const char *bytes, bool writable) {
    const auto start = reinterpret_cast<uintptr_t>(e.start), page = static_cast<uintptr_t>(getpagesize());
    void *pages = reinterpret_cast<void *>(start / page * page);
    const size_t length = start % page + e.size;
    if (mprotect(pages, length, PROT_READ | PROT_WRITE) != 0) return false;
    memcpy(const_cast<void *>(e.start), bytes, e.size);
    return writable || mprotect(pages, length, PROT_READ) == 0;
}

// Puts the copies at the addresses of their originals, in the child. Memory that has no copy is lost.
inline void restore_copies() {
    for (Memory *m = Memory::newest; m; m = m->older) {
        m->lost = !m->copy;
        size_t offset = 0;
        for (const Extent &e : extents_of(*m)) {
            if (!m->lost && e.size) m->lost = !restore(e, m->copy->data() + offset, m->loan.id != 0);
            offset += e.size;
        }
    }
    drop_copies();
}

inline void watch_forks() {
    using namespace nb::literals;
    nb::module_::import_("os").attr("register_at_fork")("before"_a = nb::cpp_function(copy_held_memory),
                                                        "after_in_parent"_a = nb::cpp_function(drop_copies),
                                                        "after_in_child"_a = nb::cpp_function(restore_copies));
}
