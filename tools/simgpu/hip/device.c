/* HIP's devices and errors. */
#include <pthread.h>
#include <stdatomic.h>

#include "api.h"
#include "simgpu/errors.h"

struct driver_calls books;
static CUresult start_result;
static _Atomic(CUcontext) contexts[SIMGPU_MAX_CARDS];
static _Thread_local int thread_device;
static _Thread_local hipError_t last_error;

static void start(void)
{
    bool found = calls_fetch(&books, gpumemprof_simulated_lookup);
    start_result = found ? books.cuInit(0) : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult hip_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return start_result;
}

CUresult hip_enter(void)
{
    CUresult result = hip_start();
    if (result)
        return result;

    CUcontext context = contexts[thread_device];
    if (context)
        return books.cuCtxPushCurrent_v2(context);

    CUcontext created;
    result = books.cuCtxCreate_v2(&created, 0, thread_device);
    if (result || atomic_compare_exchange_strong(&contexts[thread_device], &context, created))
        return result;
    /* Another thread was first. */
    books.cuCtxDestroy_v2(created);
    return books.cuCtxPushCurrent_v2(context);
}

CUresult hip_leave(CUresult result)
{
    books.cuCtxPopCurrent_v2(NULL);
    return result;
}

hipError_t hip_result(CUresult result)
{
    if (result)
        last_error = (hipError_t)result;
    return (hipError_t)result;
}

hipError_t hipPeekAtLastError(void)
{
    return last_error;
}

hipError_t hipGetLastError(void)
{
    hipError_t error = last_error;
    last_error = hipSuccess;
    return error;
}

#define AS_CHECK(driver_name, runtime_name, name, text) \
    _Static_assert((int)CUDA_ERROR_##driver_name == (int)hipError##name, #name);
SIMGPU_ERRORS(AS_CHECK)

#define AS_ROW(driver_name, runtime_name, name, text) {hipError##name, "hipError" #name, text},
static const struct simgpu_error errors[] = {SIMGPU_ERRORS(AS_ROW){0, "hipSuccess", "no error"}};

const char *hipGetErrorName(hipError_t error)
{
    return simgpu_error_find(errors, error)->name;
}

const char *hipGetErrorString(hipError_t error)
{
    return simgpu_error_find(errors, error)->text;
}

hipError_t hipInit(unsigned flags)
{
    return STARTED(cuInit(flags));
}

hipError_t hipGetDeviceCount(int *count)
{
    REQUIRE(count);
    *count = 0;
    return STARTED(cuDeviceGetCount(count));
}

hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device)
{
    return STARTED(cuDeviceTotalMem_v2(bytes, device));
}

static hipError_t check_device(int device)
{
    size_t bytes;
    return hipDeviceTotalMem(&bytes, device);
}

hipError_t hipDeviceGet(hipDevice_t *out, int ordinal)
{
    REQUIRE(out);
    hipError_t error = check_device(ordinal);
    if (!error)
        *out = ordinal;
    return error;
}

hipError_t hipSetDevice(int device)
{
    return hipDeviceGet(&thread_device, device);
}

hipError_t hipGetDevice(int *device)
{
    return hipDeviceGet(device, thread_device);
}

hipError_t hipDeviceGetName(char *name, int size, hipDevice_t device)
{
    return STARTED(cuDeviceGetName(name, size, device));
}

hipError_t hipDeviceGetUuid(hipUUID *uuid, hipDevice_t device)
{
    return STARTED(cuDeviceGetUuid((CUuuid *)uuid, device));
}

hipError_t hipDeviceGetPCIBusId(char *text, int size, int device)
{
    return STARTED(cuDeviceGetPCIBusId(text, size, device));
}

hipError_t hipDeviceGetByPCIBusId(int *device, const char *text)
{
    return STARTED(cuDeviceGetByPCIBusId(device, text));
}

/* In the layout of the headers in use: HIP 6 gives its new layout a new symbol. */
hipError_t hipGetDeviceProperties(hipDeviceProp_t *out, int device)
{
    REQUIRE(out);
    hipError_t error = check_device(device);
    if (error)
        return error;

    *out = (hipDeviceProp_t){.gcnArchName = "gfx90a",
                             .major = 9,
                             .warpSize = 64,
                             .multiProcessorCount = 104,
                             .maxThreadsPerBlock = SIMGPU_KERNEL_THREADS,
                             .sharedMemPerBlock = 64 << 10,
                             .canMapHostMemory = 1,
                             .managedMemory = 1};
    books.cuDeviceGetName(out->name, sizeof out->name, device);
    books.cuDeviceTotalMem_v2(&out->totalGlobalMem, device);
    books.cuDeviceGetAttribute(&out->pciBusID, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device);
    return hipSuccess;
}

hipError_t hipDeviceSynchronize(void)
{
    return BOUND(cuCtxSynchronize());
}

hipError_t hipDeviceReset(void)
{
    CUcontext context = atomic_exchange(&contexts[thread_device], NULL);
    return context ? STARTED(cuCtxDestroy_v2(context)) : check_device(thread_device);
}

/* Unlike CUDA's, it frees nothing. */
hipError_t hipDevicePrimaryCtxReset(hipDevice_t device)
{
    return check_device(device);
}
