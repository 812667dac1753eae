/* Stream-ordered memory. The runtime's pool types are the driver's under other names. */
#include "runtime.h"

_Static_assert(sizeof(struct cudaMemPoolProps) == sizeof(CUmemPoolProps), "passed as it is");

cudaError_t cudaMallocAsync(void **out, size_t bytes, cudaStream_t stream)
{
    return BOUND(cuMemAllocAsync((CUdeviceptr *)out, bytes, stream));
}

cudaError_t cudaMallocAsync_ptsz(void **out, size_t bytes, cudaStream_t stream)
{
    return BOUND(cuMemAllocAsync_ptsz((CUdeviceptr *)out, bytes, stream));
}

cudaError_t cudaMallocFromPoolAsync(void **out, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream)
{
    return BOUND(cuMemAllocFromPoolAsync((CUdeviceptr *)out, bytes, pool, stream));
}

cudaError_t cudaMallocFromPoolAsync_ptsz(void **out, size_t bytes, cudaMemPool_t pool,
                                         cudaStream_t stream)
{
    return BOUND(cuMemAllocFromPoolAsync_ptsz((CUdeviceptr *)out, bytes, pool, stream));
}

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t stream)
{
    return BOUND(cuMemFreeAsync((uintptr_t)pointer, stream));
}

cudaError_t cudaFreeAsync_ptsz(void *pointer, cudaStream_t stream)
{
    return BOUND(cuMemFreeAsync_ptsz((uintptr_t)pointer, stream));
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *out, const struct cudaMemPoolProps *properties)
{
    return BOUND(cuMemPoolCreate(out, (const CUmemPoolProps *)properties));
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool)
{
    return STARTED(cuMemPoolDestroy(pool));
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t keep_bytes)
{
    return STARTED(cuMemPoolTrimTo(pool, keep_bytes));
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *out)
{
    return STARTED(cuMemPoolGetAttribute(pool, (CUmemPool_attribute)attribute, out));
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value)
{
    return STARTED(cuMemPoolSetAttribute(pool, (CUmemPool_attribute)attribute, value));
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *out, int device)
{
    return STARTED(cuDeviceGetDefaultMemPool(out, device));
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t *out, int device)
{
    return STARTED(cuDeviceGetMemPool(out, device));
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool)
{
    return STARTED(cuDeviceSetMemPool(device, pool));
}
