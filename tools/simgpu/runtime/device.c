/* Which device a thread uses, and that device's primary context. */
#include <stdatomic.h>

#include "runtime.h"

static _Thread_local int thread_device; /* counts only while the thread has no usable context */
static _Atomic(CUcontext) primaries[SIMGPU_MAX_CARDS];

/* We keep one reference to a primary context, and retain again only to revive it after a reset. */
static CUresult retain_primary(int device)
{
    unsigned flags;
    int active;
    CUresult result = driver.cuDevicePrimaryCtxGetState(device, &flags, &active);
    if (result || (active && primaries[device]))
        return result;

    CUcontext context;
    result = driver.cuDevicePrimaryCtxRetain(&context, device);
    if (!result && atomic_exchange(&primaries[device], context))
        result = driver.cuDevicePrimaryCtxRelease(device);
    return result;
}

static CUresult use_device(int device)
{
    CUresult result = retain_primary(device);
    if (result)
        return result;
    thread_device = device;
    return driver.cuCtxSetCurrent(primaries[device]);
}

CUresult runtime_bind(void)
{
    CUresult result = runtime_start();
    if (result)
        return result;
    return driver.cuCtxGetDevice(&thread_device) ? use_device(thread_device) : CUDA_SUCCESS;
}

cudaError_t cudaSetDevice(int device)
{
    TRY(runtime_result(runtime_start()));
    return runtime_result(use_device(device));
}

cudaError_t cudaGetDevice(int *device)
{
    REQUIRE(device);
    TRY(runtime_result(runtime_start()));
    driver.cuCtxGetDevice(&thread_device);
    *device = thread_device;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    REQUIRE(count);
    *count = 0;
    return STARTED(cuDeviceGetCount(count));
}

cudaError_t cudaDeviceReset(void)
{
    int device;
    TRY(cudaGetDevice(&device));
    return STARTED(cuDevicePrimaryCtxReset(device));
}

cudaError_t cudaDeviceSynchronize(void)
{
    return BOUND(cuCtxSynchronize());
}

cudaError_t cudaDeviceGetAttribute(int *out, enum cudaDeviceAttr attribute, int device)
{
    return STARTED(cuDeviceGetAttribute(out, (CUdevice_attribute)attribute, device));
}

cudaError_t cudaDeviceGetPCIBusId(char *text, int size, int device)
{
    return STARTED(cuDeviceGetPCIBusId(text, size, device));
}

cudaError_t cudaDeviceGetByPCIBusId(int *device, const char *text)
{
    return STARTED(cuDeviceGetByPCIBusId(device, text));
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
    return STARTED(cuDeviceCanAccessPeer(can, device, peer));
}

/* Every device can read all memory, but using a peer still gives it a context. */
cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags)
{
    REQUIRE(!flags);
    TRY(runtime_result(runtime_bind()));
    return runtime_result(retain_primary(peer));
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *lowest, int *highest)
{
    return BOUND(cuCtxGetStreamPriorityRange(lowest, highest));
}
