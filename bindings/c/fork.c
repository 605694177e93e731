/* A forked child has none of the Go runtime's threads, so it can make no call.
 * It does have the parent's descriptors, by which peers judge the parent alive,
 * and its mappings, which the parent and its peers go on to reuse. */
#include <dirent.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "private.h"

bool forked;
static atomic_bool has_had_session;

void session_opening(void) { has_had_session = true; }

/* The library's descriptors are recognized by their names, which ipc/internal/socket and domain choose.
 * A list of them would miss one that another thread had just been given. */
static bool is_session_address(int fd, bool peer) {
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address - 1;
    return (peer ? getpeername : getsockname)(fd, (struct sockaddr *)&address, &size) == 0 && address.sun_family == AF_UNIX &&
           fnmatch("/proc/thread-self/fd/+([0-9])/@(socket|rings|wakeups|inquiries)", address.sun_path, FNM_EXTMATCH) == 0;
}

/* Reports whether an entry of /proc/self/fd is one of the library's descriptors. */
static bool is_ours(DIR *all, const char *name) {
    char target[4096] = {0};
    return (readlinkat(dirfd(all), name, target, sizeof target - 1) > 0 &&
            fnmatch("@(/memfd:samepage/*|*/+([0-9a-f]).@(new|session|old)/bell*)", target, FNM_EXTMATCH) == 0) ||
           is_session_address(atoi(name), false) || is_session_address(atoi(name), true);
}

static void close_descriptors(void) {
    DIR *all = opendir("/proc/self/fd");
    if (!all) return;
    for (struct dirent *entry; (entry = readdir(all));) {
        if (entry->d_name[0] != '.' && is_ours(all, entry->d_name)) close(atoi(entry->d_name));
    }
    closedir(all);
}

/* Makes the pools inaccessible, so that an inherited pointer faults where it would have shown other
 * samples or changed a published one. The addresses stay reserved, so that nothing else comes to lie there. */
static void revoke_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, maps) > 0;) {
        unsigned long start, end;
        if (strstr(line, " /memfd:samepage/") && sscanf(line, "%lx-%lx", &start, &end) == 2) {
            mmap((void *)start, end - start, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        }
    }
    free(line);
    fclose(maps);
}

static void in_child(void) {
    forked = true;
    if (atomic_exchange(&has_had_session, false)) {
        close_descriptors(); /* first, so that there is a free one with which to read the maps */
        revoke_mappings();
    }
}

__attribute__((constructor)) static void on_load(void) { pthread_atfork(NULL, NULL, in_child); }
