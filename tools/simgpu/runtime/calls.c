#include "calls.h"

#include <stddef.h>
#include <string.h>

#define ROW(text, version, flags, field) \
    {text, version, flags, offsetof(struct driver_calls, field)},
#define AS_ROW(name, version, suffix) ROW(#name, version, CU_GET_PROC_ADDRESS_DEFAULT, name##suffix)
#define AS_PER_THREAD_ROW(name, version, suffix) \
    ROW(#name, version, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, name##suffix)

static const struct row {
    const char *name;
    int version;
    unsigned flags;
    size_t slot;
} rows[] = {DRIVER_CALLS(AS_ROW) DRIVER_PER_THREAD_CALLS(AS_PER_THREAD_ROW)};

bool calls_fetch(struct driver_calls *calls,
                 void *(*look_up)(const char *name, int version, uint64_t flags))
{
    for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
        void *function = look_up(row->name, row->version, row->flags);
        if (!function)
            return false;
        memcpy((char *)calls + row->slot, &function, sizeof function);
    }
    return true;
}
