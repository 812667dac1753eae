/* runtime.h: the simulated CUDA runtime. It holds no memory of its own: it binds threads to primary
 * contexts, keeps their last errors, and passes the rest to the driver. Any thread may call it. */
#pragma once

#include <cuda_runtime_api.h>

#include "calls.h"
#include "simgpu/simgpu.h"

/* CUDA 12's header renames these, and both majors' callers need their own. */
#undef cudaGetDeviceProperties
#undef cudaStreamGetCaptureInfo

/* Valid once runtime_start has succeeded. */
extern struct driver_calls driver;

/* Loads and initializes the driver, once. */
CUresult runtime_start(void);

/* Also gives the thread a context, unless it has a usable one. */
CUresult runtime_bind(void);

extern _Thread_local cudaError_t runtime_last_error;

/* Keeps a failure as the thread's last error. The driver and runtime number errors alike. */
static inline cudaError_t runtime_result(CUresult result)
{
    if (result)
        runtime_last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

/* Makes a driver call that needs no context, or one that does. */
#define STARTED(call)                     \
    runtime_result(__extension__({        \
        CUresult early = runtime_start(); \
        early ? early : driver.call;      \
    }))
#define BOUND(call)                      \
    runtime_result(__extension__({       \
        CUresult early = runtime_bind(); \
        early ? early : driver.call;     \
    }))

/* Returns a failed step's error from the calling function. */
#define TRY(step)                     \
    do {                              \
        cudaError_t failure = (step); \
        if (failure)                  \
            return failure;           \
    } while (0)

#define REQUIRE(condition) TRY((condition) ? cudaSuccess : runtime_result(CUDA_ERROR_INVALID_VALUE))

/* The version of the real runtime that the job was built for, as in CUDART_VERSION. */
int runtime_version(void);
