/* Random calls of the CUDA driver. Usage: SEED exports|dlsym|cuGetProcAddress */
#include "driver_random.h"

#include <cuda.h>
#include <dlfcn.h>
#include <string.h>

#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
__typeof__(cuMemAllocAsync) cuMemAllocAsync_ptsz;
__typeof__(cuMemAllocFromPoolAsync) cuMemAllocFromPoolAsync_ptsz;
__typeof__(cuMemFreeAsync) cuMemFreeAsync_ptsz;
__typeof__(cuDevicePrimaryCtxRelease_v2) cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxReset;
CUresult cuCtxCreate_v2(CUcontext *out, unsigned flags, CUdevice device);

/* clang-format off */
/* X(symbol, the version at which cuGetProcAddress gives it) */
#define CALLS(X) \
    X(cuMemAlloc_v2, 3020) X(cuMemAllocPitch_v2, 3020) X(cuMemAllocManaged, 6000) \
    X(cuMemFree_v2, 3020) X(cuArrayCreate_v2, 3020) X(cuArray3DCreate_v2, 3020) \
    X(cuArrayDestroy, 2000) X(cuMipmappedArrayCreate, 5000) X(cuMipmappedArrayDestroy, 5000) \
    X(cuMemAllocHost_v2, 3020) X(cuMemHostAlloc, 2020) X(cuMemFreeHost, 2000) \
    X(cuMemHostRegister_v2, 6050) X(cuMemHostUnregister, 4000) \
    X(cuMemAllocAsync, 11020) X(cuMemAllocAsync_ptsz, 11020) \
    X(cuMemAllocFromPoolAsync, 11020) X(cuMemAllocFromPoolAsync_ptsz, 11020) \
    X(cuMemFreeAsync, 11020) X(cuMemFreeAsync_ptsz, 11020) \
    X(cuMemPoolTrimTo, 11020) X(cuMemPoolDestroy, 11020) \
    X(cuMemCreate, 10020) X(cuMemRetainAllocationHandle, 11000) X(cuMemRelease, 10020) \
    X(cuMemMap, 10020) X(cuMemUnmap, 10020) X(cuDevicePrimaryCtxRetain, 7000) \
    X(cuDevicePrimaryCtxRelease, 7000) X(cuDevicePrimaryCtxRelease_v2, 11000) \
    X(cuDevicePrimaryCtxReset, 7000) X(cuDevicePrimaryCtxReset_v2, 11000) \
    X(cuCtxCreate_v2, 3020) X(cuCtxDestroy_v2, 4000)
/* clang-format on */

#define AS_FIELD(symbol, version) __typeof__(&symbol) symbol;
static struct {
    CALLS(AS_FIELD)
} driver;

static CUmemoryPool pools[2];
static CUcontext own_contexts[2];
static unsigned primary_retains[2];

static void *find(const char *route, void *exported, const char *symbol, int version)
{
    if (strcmp(route, "exports") == 0)
        return exported;

    void *library = dlopen("libcuda.so.1", RTLD_NOW), *function;
    if (strcmp(route, "dlsym") == 0)
        return dlsym(library, symbol);

    __typeof__(&cuGetProcAddress_v2) resolve = dlsym(library, "cuGetProcAddress_v2");
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(symbol, "_"), symbol);
    must(resolve("cuGetProcAddress", (void **)&resolve, 12000, 0, NULL));
    must(resolve(name, &function, version,
                 strstr(symbol, "_ptsz") ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0,
                 NULL));
    return function;
}

static int plain(void **out)
{
    return driver.cuMemAlloc_v2((CUdeviceptr *)out, any_size());
}

static int pitched(void **out)
{
    size_t pitch, width = below(3000);
    return driver.cuMemAllocPitch_v2((CUdeviceptr *)out, &pitch, width, below(500), 4);
}

static int managed(void **out)
{
    return driver.cuMemAllocManaged((CUdeviceptr *)out, any_size(), CU_MEM_ATTACH_GLOBAL);
}

static int free_plain(void *address)
{
    return driver.cuMemFree_v2((uintptr_t)address);
}

static CUDA_ARRAY3D_DESCRIPTOR any_shape(void)
{
    static const CUarray_format formats[] = {CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_SIGNED_INT16,
                                             CU_AD_FORMAT_HALF, CU_AD_FORMAT_FLOAT};
    CUDA_ARRAY3D_DESCRIPTOR shape = {.Width = below(100)};

    shape.Height = below(60);
    shape.Depth = below(5);
    shape.Format = formats[below(COUNT_OF(formats))];
    shape.NumChannels = 1 + below(4); /* 3 is invalid */
    shape.Flags = below(4) ? 0 : CUDA_ARRAY3D_LAYERED;
    return shape;
}

static int array(void **out)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = any_shape();
    CUDA_ARRAY_DESCRIPTOR flat = {shape.Width, shape.Height, shape.Format, shape.NumChannels};

    return below(2) ? driver.cuArray3DCreate_v2((CUarray *)out, &shape)
                    : driver.cuArrayCreate_v2((CUarray *)out, &flat);
}

static int free_array(void *handle)
{
    return driver.cuArrayDestroy(handle);
}

/* The driver clamps the number of levels to what the shape allows. */
static int mipmap(void **out)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = any_shape();
    return driver.cuMipmappedArrayCreate((CUmipmappedArray *)out, &shape, below(10));
}

static int free_mipmap(void *handle)
{
    return driver.cuMipmappedArrayDestroy(handle);
}

static int pinned(void **out)
{
    size_t size = any_size();
    return below(2) ? driver.cuMemAllocHost_v2(out, size) : driver.cuMemHostAlloc(out, size, 0);
}

static int free_pinned(void *address)
{
    return driver.cuMemFreeHost(address);
}

static int registered(void **out)
{
    size_t size;
    *out = any_host_range(&size);
    return driver.cuMemHostRegister_v2(*out, size, 0);
}

static int unregister(void *address)
{
    return driver.cuMemHostUnregister(address);
}

static int stream_ordered(void **out)
{
    __auto_type allocate = below(2) ? driver.cuMemAllocAsync : driver.cuMemAllocAsync_ptsz;
    return allocate((CUdeviceptr *)out, any_size(), NULL);
}

/* The pool's device need not be the current one. */
static int from_pool(void **out)
{
    __auto_type allocate =
        below(2) ? driver.cuMemAllocFromPoolAsync : driver.cuMemAllocFromPoolAsync_ptsz;
    CUmemoryPool pool = pools[below(2)];
    return allocate((CUdeviceptr *)out, any_size(), pool, NULL);
}

static int free_on_stream(void *address)
{
    __auto_type release = below(2) ? driver.cuMemFreeAsync : driver.cuMemFreeAsync_ptsz;
    return release((uintptr_t)address, NULL);
}

static void create_pool(int device)
{
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
    must(cuMemPoolCreate(&pools[device], &properties));
}

static void change_pools(void)
{
    int device = (int)below(2);
    size_t choice = below(4);
    CUmemoryPool pool = pools[device];

    if (choice == 0) {
        must(driver.cuMemPoolDestroy(pool));
        create_pool(device);
        return;
    }
    if (choice == 1)
        must(cuDeviceGetDefaultMemPool(&pool, device));
    must(driver.cuMemPoolTrimTo(pool, any_size()));
}

static void use_primary(int device)
{
    CUcontext context;

    must(driver.cuDevicePrimaryCtxRetain(&context, device));
    must(cuCtxSetCurrent(context));
    primary_retains[device]++;
}

static void change_context(void)
{
    int device = (int)below(2);
    size_t choice = below(16);

    if (choice == 0) {
        (below(2) ? driver.cuDevicePrimaryCtxReset : driver.cuDevicePrimaryCtxReset_v2)(device);
    } else if (choice < 4) { /* all but one release, all of them, or one too many */
        for (size_t count = primary_retains[device] + choice; count > 2; count--)
            primary_retains[device] -=
                (below(2) ? driver.cuDevicePrimaryCtxRelease
                          : driver.cuDevicePrimaryCtxRelease_v2)(device) == 0;
    } else if (choice < 6) {
        driver.cuCtxDestroy_v2(own_contexts[device]);
        own_contexts[device] = NULL;
    }
    device = (int)below(2);
    must(cuCtxSetCurrent(NULL));
    if (below(2))
        use_primary(device);
    else if (own_contexts[device])
        must(cuCtxSetCurrent(own_contexts[device]));
    else
        must(driver.cuCtxCreate_v2(&own_contexts[device], 0, device));
}

static int create(uint64_t *handle, size_t size)
{
    enum {
        HOST_LOCATION = 2
    }; /* older headers lack its name */
    int place = (int)below(HOST + 1);
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = place == HOST ? HOST_LOCATION : CU_MEM_LOCATION_TYPE_DEVICE,
                     .id = place % HOST}};

    return driver.cuMemCreate((CUmemGenericAllocationHandle *)handle, size, &properties, 0);
}

static int retain(uint64_t *handle, void *address)
{
    return driver.cuMemRetainAllocationHandle((CUmemGenericAllocationHandle *)handle, address);
}

static int release(uint64_t handle)
{
    return driver.cuMemRelease(handle);
}

static int map(void *address, size_t size, uint64_t handle)
{
    return driver.cuMemMap((uintptr_t)address, size, 0, handle, 0);
}

static int unmap(void *address, size_t size)
{
    return driver.cuMemUnmap((uintptr_t)address, size);
}

int main(int argc, char **argv)
{
    static const struct kind kinds[] = {
        {plain, free_plain},         {pitched, free_plain},   {managed, free_plain},
        {array, free_array},         {mipmap, free_mipmap},   {pinned, free_pinned},
        {registered, unregister},    {from_pool, free_plain}, {stream_ordered, free_on_stream},
        {from_pool, free_on_stream}, {plain, free_on_stream}};
    struct api api = {kinds,  COUNT_OF(kinds), change_context, change_pools, NULL,
                      create, retain,          release,        map,          unmap};

    must(argc != 3);
#define AS_LOOKUP(symbol, version) driver.symbol = find(argv[2], symbol, #symbol, version);
    CALLS(AS_LOOKUP)
    must(cuInit(0));
    use_primary(0);
    create_pool(0);
    create_pool(1);
    must(cuMemAddressReserve((CUdeviceptr *)&api.arena, GRANULES * GRANULE, 0, 0, 0));
    make_random_calls(&api, argv[1]);
    return 0;
}
