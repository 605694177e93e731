#include <samepage.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == SP_OK)
#define TIMEOUT SP_MILLISECONDS(60000)

/* Declares a zeroed struct, in a way that both languages accept with no warning. */
#define ZEROED(type, name) \
    type name;             \
    memset(&name, 0, sizeof name)

static void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: expected %s\nlast error: %s\n", file, line, condition, sp_last_error());
    exit(1);
}
