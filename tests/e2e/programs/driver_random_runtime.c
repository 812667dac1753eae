/* Random calls of the CUDA runtime, with virtual memory fetched as PyTorch does. Usage: SEED */
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "driver_random.h"

__typeof__(cudaMallocAsync) cudaMallocAsync_ptsz;
__typeof__(cudaMallocFromPoolAsync) cudaMallocFromPoolAsync_ptsz;
__typeof__(cudaFreeAsync) cudaFreeAsync_ptsz;

#define DRIVER(name) ((__typeof__(&name))entry_point(#name))

static cudaMemPool_t pools[2];

static void *entry_point(const char *name)
{
    void *function;
    must(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, NULL));
    return function;
}

static int plain(void **out)
{
    return cudaMalloc(out, any_size());
}

static int pitched(void **out)
{
    size_t pitch, width = below(3000);
    return cudaMallocPitch(out, &pitch, width, below(500));
}

/* No runtime hook covers this call or the arrays: only the driver's can see them. */
static int volume(void **out)
{
    struct cudaPitchedPtr block = {0};
    int error = cudaMalloc3D(&block, (struct cudaExtent){below(3000), 30, 5});

    *out = block.ptr;
    return error;
}

static int managed(void **out)
{
    return cudaMallocManaged(out, any_size(), cudaMemAttachGlobal);
}

static int free_plain(void *address)
{
    return cudaFree(address);
}

static int array(void **out)
{
    struct cudaChannelFormatDesc format = {16, 16, 0, 0, cudaChannelFormatKindFloat};
    return cudaMallocArray((cudaArray_t *)out, &format, below(500), 40, 0);
}

static int free_array(void *handle)
{
    return cudaFreeArray(handle);
}

static int pinned(void **out)
{
    size_t size = any_size();
    return below(2) ? cudaMallocHost(out, size) : cudaHostAlloc(out, size, 0);
}

static int free_pinned(void *address)
{
    return cudaFreeHost(address);
}

static int registered(void **out)
{
    size_t size;
    *out = any_host_range(&size);
    return cudaHostRegister(*out, size, 0);
}

static int unregister(void *address)
{
    return cudaHostUnregister(address);
}

static int stream_ordered(void **out)
{
    __auto_type allocate = below(2) ? cudaMallocAsync : cudaMallocAsync_ptsz;
    return allocate(out, any_size(), NULL);
}

static int from_pool(void **out)
{
    __auto_type allocate = below(2) ? cudaMallocFromPoolAsync : cudaMallocFromPoolAsync_ptsz;
    cudaMemPool_t pool = pools[below(2)];
    return allocate(out, any_size(), pool, NULL);
}

static int free_on_stream(void *address)
{
    return (below(2) ? cudaFreeAsync : cudaFreeAsync_ptsz)(address, NULL);
}

static void create_pool(int device)
{
    struct cudaMemPoolProps properties = {
        .allocType = cudaMemAllocationTypePinned,
        .location = {.type = cudaMemLocationTypeDevice, .id = device}};
    must(cudaMemPoolCreate(&pools[device], &properties));
}

static void change_pools(void)
{
    int device = (int)below(2);

    if (below(4)) {
        must(cudaMemPoolTrimTo(pools[device], any_size()));
    } else {
        must(cudaMemPoolDestroy(pools[device]));
        create_pool(device);
    }
}

static void change_context(void)
{
    if (below(8) == 0)
        must(cudaDeviceReset());
    must(cudaSetDevice((int)below(2)));
}

static int create(uint64_t *handle, size_t size)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = (int)below(2)}};
    return DRIVER(cuMemCreate)((CUmemGenericAllocationHandle *)handle, size, &properties, 0);
}

static int retain(uint64_t *handle, void *address)
{
    return DRIVER(cuMemRetainAllocationHandle)((CUmemGenericAllocationHandle *)handle, address);
}

static int release(uint64_t handle)
{
    return DRIVER(cuMemRelease)(handle);
}

static int map(void *address, size_t size, uint64_t handle)
{
    return DRIVER(cuMemMap)((uintptr_t)address, size, 0, handle, 0);
}

static int unmap(void *address, size_t size)
{
    return DRIVER(cuMemUnmap)((uintptr_t)address, size);
}

int main(int argc, char **argv)
{
    static const struct kind kinds[] = {
        {plain, free_plain},      {pitched, free_plain},   {volume, free_plain},
        {managed, free_plain},    {array, free_array},     {pinned, free_pinned},
        {registered, unregister}, {from_pool, free_plain}, {stream_ordered, free_on_stream}};
    struct api api = {kinds,  COUNT_OF(kinds), change_context, change_pools, NULL,
                      create, retain,          release,        map,          unmap};

    must(argc != 2);
    create_pool(0);
    create_pool(1);
    must(DRIVER(cuMemAddressReserve)((CUdeviceptr *)&api.arena, GRANULES * GRANULE, 0, 0, 0));
    make_random_calls(&api, argv[1]);
    return 0;
}
