/* calls.h: a table of the driver's entry points, as a runtime holds one. */
#pragma once

#include <stdbool.h>

#include "simgpu/abi.h"

#define AS_POINTER(name, version, suffix) __typeof__(name##suffix) *name##suffix;
struct driver_calls {
    DRIVER_CALLS(AS_POINTER)
    DRIVER_PER_THREAD_CALLS(AS_POINTER)
};
#undef AS_POINTER

/* Fills the table by base name and version; false if any answer is null. */
bool calls_fetch(struct driver_calls *calls,
                 void *(*look_up)(const char *name, int version, uint64_t flags));
