/* HIP's stream-ordered and virtual memory. Its enumerations have CUDA's values. */
#include "api.h"

static CUmemLocation to_location(hipMemLocation location)
{
    return (CUmemLocation){.type = (CUmemLocationType)location.type, .id = location.id};
}

hipError_t hipMallocAsync(void **out, size_t bytes, hipStream_t stream)
{
    return BOUND(cuMemAllocAsync((CUdeviceptr *)out, bytes, (CUstream)stream));
}

hipError_t hipMallocFromPoolAsync(void **out, size_t bytes, hipMemPool_t pool, hipStream_t stream)
{
    return BOUND(
        cuMemAllocFromPoolAsync((CUdeviceptr *)out, bytes, (CUmemoryPool)pool, (CUstream)stream));
}

hipError_t hipFreeAsync(void *pointer, hipStream_t stream)
{
    return BOUND(cuMemFreeAsync((uintptr_t)pointer, (CUstream)stream));
}

hipError_t hipMemPoolCreate(hipMemPool_t *out, const hipMemPoolProps *properties)
{
    REQUIRE(properties);
    const CUmemPoolProps same = {.allocType = (CUmemAllocationType)properties->allocType,
                                 .location = to_location(properties->location)};
    return STARTED(cuMemPoolCreate((CUmemoryPool *)out, &same));
}

hipError_t hipMemPoolDestroy(hipMemPool_t pool)
{
    return STARTED(cuMemPoolDestroy((CUmemoryPool)pool));
}

hipError_t hipMemPoolTrimTo(hipMemPool_t pool, size_t keep_bytes)
{
    return STARTED(cuMemPoolTrimTo((CUmemoryPool)pool, keep_bytes));
}

hipError_t hipMemPoolGetAttribute(hipMemPool_t pool, hipMemPoolAttr attribute, void *out)
{
    return STARTED(cuMemPoolGetAttribute((CUmemoryPool)pool, (CUmemPool_attribute)attribute, out));
}

hipError_t hipMemPoolSetAttribute(hipMemPool_t pool, hipMemPoolAttr attribute, void *value)
{
    return STARTED(
        cuMemPoolSetAttribute((CUmemoryPool)pool, (CUmemPool_attribute)attribute, value));
}

hipError_t hipDeviceGetDefaultMemPool(hipMemPool_t *out, int device)
{
    return STARTED(cuDeviceGetDefaultMemPool((CUmemoryPool *)out, device));
}

hipError_t hipDeviceGetMemPool(hipMemPool_t *out, int device)
{
    return STARTED(cuDeviceGetMemPool((CUmemoryPool *)out, device));
}

hipError_t hipDeviceSetMemPool(int device, hipMemPool_t pool)
{
    return STARTED(cuDeviceSetMemPool(device, (CUmemoryPool)pool));
}

static CUmemAllocationProp to_properties(const hipMemAllocationProp *properties)
{
    return (CUmemAllocationProp){.type = (CUmemAllocationType)properties->type,
                                 .location = to_location(properties->location)};
}

hipError_t hipMemGetAllocationGranularity(size_t *out, const hipMemAllocationProp *properties,
                                          hipMemAllocationGranularity_flags option)
{
    REQUIRE(properties);
    const CUmemAllocationProp same = to_properties(properties);
    return STARTED(
        cuMemGetAllocationGranularity(out, &same, (CUmemAllocationGranularity_flags)option));
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *out, size_t size,
                        const hipMemAllocationProp *properties, unsigned long long flags)
{
    REQUIRE(properties);
    const CUmemAllocationProp same = to_properties(properties);
    return STARTED(cuMemCreate((CUmemGenericAllocationHandle *)out, size, &same, flags));
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t handle)
{
    return STARTED(cuMemRelease((uintptr_t)handle));
}

hipError_t hipMemRetainAllocationHandle(hipMemGenericAllocationHandle_t *out, void *address)
{
    return STARTED(cuMemRetainAllocationHandle((CUmemGenericAllocationHandle *)out, address));
}

hipError_t hipMemAddressReserve(void **out, size_t size, size_t alignment, void *hint,
                                unsigned long long flags)
{
    return STARTED(
        cuMemAddressReserve((CUdeviceptr *)out, size, alignment, (uintptr_t)hint, flags));
}

hipError_t hipMemAddressFree(void *start, size_t size)
{
    return STARTED(cuMemAddressFree((uintptr_t)start, size));
}

hipError_t hipMemMap(void *start, size_t size, size_t offset,
                     hipMemGenericAllocationHandle_t handle, unsigned long long flags)
{
    return STARTED(cuMemMap((uintptr_t)start, size, offset, (uintptr_t)handle, flags));
}

hipError_t hipMemUnmap(void *start, size_t size)
{
    return STARTED(cuMemUnmap((uintptr_t)start, size));
}

hipError_t hipMemSetAccess(void *start, size_t size, const hipMemAccessDesc *access, size_t count)
{
    _Static_assert(sizeof *access == sizeof(CUmemAccessDesc), "passed as it is");
    return STARTED(cuMemSetAccess((uintptr_t)start, size, (const CUmemAccessDesc *)access, count));
}
