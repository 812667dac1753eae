/* api.h: the simulated HIP. Real HIP has no CUDA driver below it, so this one reaches the books by
 * a private route, in contexts of its own that are current only during a call. */
#pragma once

#include <hip/hip_runtime_api.h>

#include "simgpu/runtime/calls.h"
#include "simgpu/simgpu.h"

/* Valid once hip_start has succeeded. */
extern struct driver_calls books;

CUresult hip_start(void);

/* Makes the context of the thread's device current; on success, hip_leave must follow. */
CUresult hip_enter(void);
CUresult hip_leave(CUresult result);

/* Keeps a failure as the thread's last error. The driver and HIP number errors alike. */
hipError_t hip_result(CUresult result);

/* Makes a call that needs no context, or one that does. */
#define STARTED(call)                 \
    hip_result(__extension__({        \
        CUresult early = hip_start(); \
        early ? early : books.call;   \
    }))
#define BOUND(call)                            \
    hip_result(__extension__({                 \
        CUresult early = hip_enter();          \
        early ? early : hip_leave(books.call); \
    }))

#define REQUIRE(condition)                               \
    do {                                                 \
        if (!(condition))                                \
            return hip_result(CUDA_ERROR_INVALID_VALUE); \
    } while (0)
