/* Counts the runs of the program's own handlers of SIGINT and SIGTERM, by wrapping them while
 * an interruptible wait sleeps. The callers of watch_signals and unwatch_signals hold a lock. */
#include <signal.h>
#include <stdatomic.h>

#include "private.h"

static const int watched[] = {SIGINT, SIGTERM};
enum { WATCHED = sizeof watched / sizeof *watched };

static struct sigaction program_actions[WATCHED];
static atomic_uint seen;

static void forward_and_count(int number, siginfo_t *info, void *context) {
    const struct sigaction *next = &program_actions[number == watched[1]];
    if (next->sa_flags & SA_SIGINFO) {
        next->sa_sigaction(number, info, context);
    } else {
        next->sa_handler(number);
    }
    seen++;
}

unsigned signals_seen(void) { return seen; }

void watch_signals(void) {
    for (int i = 0; i < WATCHED; i++) {
        struct sigaction action;
        sigaction(watched[i], NULL, &action);
        if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || action.sa_sigaction == forward_and_count) continue;
        program_actions[i] = action;
        action.sa_sigaction = forward_and_count;
        action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
        sigaction(watched[i], &action, NULL);
    }
}

void unwatch_signals(void) {
    for (int i = 0; i < WATCHED; i++) {
        struct sigaction action;
        sigaction(watched[i], NULL, &action);
        if (action.sa_sigaction == forward_and_count) sigaction(watched[i], &program_actions[i], NULL);
    }
}
