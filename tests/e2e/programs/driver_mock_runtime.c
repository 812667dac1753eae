/* A CUDA runtime with no driver behind it. Its addresses tell which MAJOR version gave them. */
#include <cuda_runtime_api.h>
#include <stdint.h>

#ifndef MAJOR
#define MAJOR 13
#endif
#define CAPACITY ((size_t)1 << 30)

static int current_device;

static cudaError_t grant(void **out, size_t size)
{
    static uintptr_t address = (uintptr_t)MAJOR << 40;

    if (size > CAPACITY)
        return cudaErrorMemoryAllocation;
    *out = (void *)(address += CAPACITY);
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device)
{
    *device = current_device;
    return cudaSuccess;
}

cudaError_t cudaDeviceReset(void)
{
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **out, size_t size)
{
    return grant(out, size);
}

/* It calls its own export, as a library built without -Bsymbolic does. */
cudaError_t cudaMallocPitch(void **out, size_t *pitch, size_t width, size_t height)
{
    *pitch = (width + 511) / 512 * 512;
    return cudaMalloc(out, *pitch * height);
}

cudaError_t cudaMallocManaged(void **out, size_t size, unsigned flags)
{
    (void)flags;
    return grant(out, size);
}

cudaError_t cudaMallocAsync(void **out, size_t size, cudaStream_t stream)
{
    (void)stream;
    return grant(out, size);
}

cudaError_t cudaMallocHost(void **out, size_t size)
{
    return grant(out, size);
}

cudaError_t cudaFree(void *address)
{
    return (uintptr_t)address >> 40 == MAJOR ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaFreeAsync(void *address, cudaStream_t stream)
{
    (void)stream;
    return cudaFree(address);
}

cudaError_t cudaFreeHost(void *address)
{
    return address ? cudaSuccess : cudaErrorInvalidValue;
}
