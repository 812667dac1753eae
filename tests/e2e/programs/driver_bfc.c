/* A stand-in for TensorFlow's BFC allocator, under its symbols. Like the real one, it asks the
 * driver for one region, and for a tenth less after each failure. */
#include "driver_bfc.h"

#include <cuda_runtime_api.h>

union annotation *annotation(void)
{
    static union annotation op_name;
    return &op_name;
}

static void reserve(struct allocator *allocator)
{
    void **region = (void **)&allocator->region;

    if (allocator->device < 0) {
        cudaMallocHost(region, allocator->region_bytes);
        return;
    }
    cudaSetDevice(allocator->device);
    while (cudaMalloc(region, allocator->region_bytes) == cudaErrorMemoryAllocation)
        allocator->region_bytes = allocator->region_bytes / 10 * 9;
    cudaSetDevice(0);
}

void *allocate(struct allocator *allocator, size_t alignment, size_t size,
               const bool *retry_on_failure)
{
    (void)alignment, (void)retry_on_failure;
    if (!allocator->region)
        reserve(allocator);
    if (size > allocator->region_bytes - allocator->used_bytes)
        return NULL;
    allocator->used_bytes += size;
    return allocator->region + allocator->used_bytes - size;
}

void deallocate(struct allocator *allocator, void *address)
{
    (void)allocator, (void)address;
}
