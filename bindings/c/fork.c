/* A forked child has none of the Go runtime's threads, so it can make no call.
 * It does have the parent's descriptors, by which peers judge the parent alive. */
#include <dirent.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "private.h"

bool forked;
static atomic_bool has_had_session;

void session_opening(void) { has_had_session = true; }

/* Descriptors are told by their names, which ipc/internal/link and domain choose.
 * A list of them would miss one that another thread had just been given. */
static bool is_session_address(int fd, bool peer) {
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address - 1;
    return (peer ? getpeername : getsockname)(fd, (struct sockaddr *)&address, &size) == 0 && address.sun_family == AF_UNIX &&
           fnmatch("/proc/self/fd/+([0-9])/@(socket|inquiries)", address.sun_path, FNM_EXTMATCH) == 0;
}

static bool is_ours(DIR *all, const char *name) {
    char target[4096] = {0};
    return (readlinkat(dirfd(all), name, target, sizeof target - 1) > 0 &&
            fnmatch("@(/memfd:samepage/*|*/+([0-9a-f]).@(new|session|old)/bell*)", target, FNM_EXTMATCH) == 0) ||
           is_session_address(atoi(name), false) || is_session_address(atoi(name), true);
}

static void in_child(void) {
    forked = true;
    DIR *all = atomic_exchange(&has_had_session, false) ? opendir("/proc/self/fd") : NULL;
    if (!all) return;
    for (struct dirent *entry; (entry = readdir(all));) {
        if (entry->d_name[0] != '.' && is_ours(all, entry->d_name)) close(atoi(entry->d_name));
    }
    closedir(all);
}

__attribute__((constructor)) static void on_load(void) { pthread_atfork(NULL, NULL, in_child); }
