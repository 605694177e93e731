/* Counts the runs of the program's own handlers of SIGINT and SIGTERM, by standing
 * in front of them while an interruptible wait sleeps. Callers serialize. */
#include <signal.h>
#include <stdatomic.h>

#include "private.h"

static const int watched[] = {SIGINT, SIGTERM};
enum { WATCHED = sizeof watched / sizeof *watched };

static struct sigaction theirs[WATCHED];
static atomic_uint seen;

static void count(int number, siginfo_t *info, void *context) {
    const struct sigaction *next = &theirs[number == watched[1]];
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
        if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || action.sa_sigaction == count) continue;
        theirs[i] = action;
        action.sa_sigaction = count;
        action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
        sigaction(watched[i], &action, NULL);
    }
}

void unwatch_signals(void) {
    for (int i = 0; i < WATCHED; i++) {
        struct sigaction action;
        sigaction(watched[i], NULL, &action);
        if (action.sa_sigaction == count) sigaction(watched[i], &theirs[i], NULL);
    }
}
