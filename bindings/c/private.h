/* What the Go half calls in the C half. */
#ifndef PRIVATE_H
#define PRIVATE_H

#include "samepage.h"

/* fork.c */
extern bool forked;         /* this process is a child, and has no Go runtime */
void session_opening(void); /* from here on, a child has descriptors and mappings to give up */

/* entry.c. These two copy their text, for the calling thread. */
void set_last_error(const char *text, size_t size);
void set_last_end(const char *key, size_t size, uint64_t source, int cause, int remaining);

/* Go can neither call a C function pointer nor safely turn a number into a pointer. */
void run_before_sleep(const sp_options *options);
static inline void run_done(sp_tensor_source source) { source.done(source.context); }
static inline void *pointer_to(uintptr_t address) { return (void *)address; }

/* signals.c */
void watch_signals(void);
void unwatch_signals(void);
unsigned signals_seen(void);

#endif
