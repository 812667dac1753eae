/* Random HIP calls. Usage: SEED */
#ifdef HAVE_HIP
#include <hip/hip_runtime_api.h>

#include "driver_random.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static hipMemPool_t pools[2];

static int plain(void **out)
{
    size_t size = any_size();
    return below(2) ? hipMalloc(out, size) : hipExtMallocWithFlags(out, size, 0);
}

static int pitched(void **out)
{
    size_t pitch, width = below(3000), height = below(500);
    return below(2) ? hipMallocPitch(out, &pitch, width, height)
                    : hipMemAllocPitch(out, &pitch, width, height, 4);
}

static int managed(void **out)
{
    return hipMallocManaged(out, any_size(), hipMemAttachGlobal);
}

static int pinned(void **out)
{
    size_t size = any_size(), choice = below(4);

    if (choice < 2)
        return (choice ? hipHostMalloc : hipHostAlloc)(out, size, 0);
    return (choice == 2 ? hipMallocHost : hipMemAllocHost)(out, size);
}

/* Each of these takes device and pinned memory alike. */
static int free_any(void *address)
{
    size_t choice = below(3);
    return (choice == 0 ? hipFree : choice == 1 ? hipHostFree : hipFreeHost)(address);
}

static int registered(void **out)
{
    size_t size;
    *out = any_host_range(&size);
    return hipHostRegister(*out, size, 0);
}

static int unregister(void *address)
{
    return hipHostUnregister(address);
}

static int stream_ordered(void **out)
{
    return hipMallocAsync(out, any_size(), NULL);
}

/* The pool's device need not be the current one. */
static int from_pool(void **out)
{
    hipMemPool_t pool = pools[below(2)];
    return hipMallocFromPoolAsync(out, any_size(), pool, NULL);
}

static int free_on_stream(void *address)
{
    return hipFreeAsync(address, NULL);
}

static void create_pool(int device)
{
    hipMemPoolProps properties = {.allocType = hipMemAllocationTypePinned,
                                  .location = {.type = hipMemLocationTypeDevice, .id = device}};
    must(hipMemPoolCreate(&pools[device], &properties));
}

static void change_pools(void)
{
    int device = (int)below(2);

    if (below(4)) {
        must(hipMemPoolTrimTo(pools[device], any_size()));
    } else {
        must(hipMemPoolDestroy(pools[device]));
        create_pool(device);
    }
}

static void change_context(void)
{
    size_t choice = below(8);

    if (choice == 0)
        must(hipDeviceReset());
    else if (choice == 1)
        must(hipDevicePrimaryCtxReset(0));
    must(hipSetDevice((int)below(2)));
}

static int create(uint64_t *handle, size_t size)
{
    hipMemAllocationProp properties = {
        .type = hipMemAllocationTypePinned,
        .location = {.type = hipMemLocationTypeDevice, .id = (int)below(2)}};
    return hipMemCreate((hipMemGenericAllocationHandle_t *)handle, size, &properties, 0);
}

static int retain(uint64_t *handle, void *address)
{
    return hipMemRetainAllocationHandle((hipMemGenericAllocationHandle_t *)handle, address);
}

static int release(uint64_t handle)
{
    return hipMemRelease((hipMemGenericAllocationHandle_t)handle);
}

static int map(void *address, size_t size, uint64_t handle)
{
    return hipMemMap(address, size, 0, (hipMemGenericAllocationHandle_t)handle, 0);
}

static int unmap(void *address, size_t size)
{
    return hipMemUnmap(address, size);
}

int main(int argc, char **argv)
{
    static const struct kind kinds[] = {{plain, free_any},       {pitched, free_any},
                                        {managed, free_any},     {pinned, free_any},
                                        {from_pool, free_any},   {stream_ordered, free_on_stream},
                                        {registered, unregister}};
    struct api api = {kinds,  COUNT_OF(kinds), change_context, change_pools, NULL,
                      create, retain,          release,        map,          unmap};

    must(argc != 2);
    create_pool(0);
    create_pool(1);
    must(hipMemAddressReserve((void **)&api.arena, GRANULES * GRANULE, 0, NULL, 0));
    make_random_calls(&api, argv[1]);
    return 0;
}
#endif
