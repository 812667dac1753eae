/* The driver's own calls. Each scenario prints what the driver says is still taken. The sizes are
 * different powers of two, so that no two mistakes can cancel out. */
#include <cuda.h>

#include "job.h"

static CUcontext context;

static size_t free_bytes()
{
    size_t available, total;

    CHECK(cuMemGetInfo(&available, &total));
    return available;
}

static void use_primary_context()
{
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
}

static void use_own_context()
{
#if CUDA_VERSION >= 13000
    CHECK(cuCtxCreate(&context, NULL, 0, 0));
#else
    CHECK(cuCtxCreate(&context, 0, 0));
#endif
}

static int print_taken(size_t before)
{
    printf("{\"taken\": %zd}\n", before - free_bytes());
    return 0;
}

static CUmemAllocationProp on_the_card()
{
    CUmemAllocationProp kind = {};

    kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    return kind;
}

static void map(CUdeviceptr address, size_t size, CUmemGenericAllocationHandle handle)
{
    CUmemAccessDesc access = {on_the_card().location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

    CHECK(cuMemMap(address, size, 0, handle, 0));
    CHECK(cuMemSetAccess(address, size, &access, 1));
}

static int virtual_memory()
{
    CUmemAllocationProp kind = on_the_card();
    CUmemGenericAllocationHandle handle, again;
    CUdeviceptr base;

    use_primary_context();
    CHECK(cuMemAddressReserve(&base, 4096 * MIB, 0, 0, 0));
    size_t before = free_bytes();

    /* As llama.cpp does: release after mapping, and unmap several mappings in one call. */
    for (size_t at = 0; at < 2; at++) {
        CHECK(cuMemCreate(&handle, 512 * MIB, &kind, 0));
        map(base + at * 512 * MIB, 512 * MIB, handle);
        CHECK(cuMemRelease(handle));
    }
    CHECK(cuMemUnmap(base, 1024 * MIB));

    /* As NCCL does: find the handle from the address, and release it twice. */
    CHECK(cuMemCreate(&handle, 256 * MIB, &kind, 0));
    map(base, 256 * MIB, handle);
    CHECK(cuMemRetainAllocationHandle(&again, (void *)base));
    CHECK(cuMemRelease(again));
    CHECK(cuMemUnmap(base, 256 * MIB));
    CHECK(cuMemRelease(again));

    CHECK(cuMemCreate(&handle, 128 * MIB, &kind, 0)); // <only retained>
    map(base, 128 * MIB, handle);
    CHECK(cuMemRetainAllocationHandle(&again, (void *)base));
    CHECK(cuMemRelease(handle));
    CHECK(cuMemUnmap(base, 128 * MIB));

    CHECK(cuMemCreate(&handle, 64 * MIB, &kind, 0)); // <only mapped>
    map(base, 64 * MIB, handle);
    CHECK(cuMemRelease(handle));

    CHECK(cuMemCreate(&handle, 32 * MIB, &kind, 0)); // <never mapped>
    return print_taken(before);
}

static int print_pool(CUmemoryPool pool, size_t before)
{
    cuuint64_t used, reserved, most;

    CHECK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used));
    CHECK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved));
    CHECK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, &most));
    printf("{\"used\": %zu, \"reserved\": %zu, \"most\": %zu, \"taken\": %zd}\n", (size_t)used,
           (size_t)reserved, (size_t)most, before - free_bytes());
    return 0;
}

static CUmemoryPool pool_with_idle_memory()
{
    CUmemPoolProps kind = {};
    cuuint64_t keep_all = ~0ULL;
    CUmemoryPool pool;
    CUdeviceptr block;

    kind.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind.location = on_the_card().location;
    CHECK(cuMemPoolCreate(&pool, &kind));
    CHECK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all));
    CHECK(cuMemAllocFromPoolAsync(&block, 64 * MIB, pool, NULL)); // <from pool>
    CHECK(cuMemAllocFromPoolAsync(&block, 256 * MIB, pool, NULL));
    CHECK(cuMemFreeAsync(block, NULL));
    CHECK(cuCtxSynchronize());
    return pool;
}

static int pool_keeps()
{
    use_primary_context();
    size_t before = free_bytes();
    return print_pool(pool_with_idle_memory(), before);
}

static int pool_trimmed()
{
    use_primary_context();
    size_t before = free_bytes();
    CUmemoryPool pool = pool_with_idle_memory();
    CHECK(cuMemPoolTrimTo(pool, 0));
    return print_pool(pool, before);
}

/* The default pool shrinks at a synchronization, which we learn at the next allocation. */
static int pool_shrinks()
{
    CUmemoryPool pool;
    CUdeviceptr block;

    use_primary_context();
    size_t before = free_bytes();
    CHECK(cuDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cuMemAllocAsync(&block, 256 * MIB, NULL));
    CHECK(cuMemFreeAsync(block, NULL));
    CHECK(cuCtxSynchronize());
    CHECK(cuMemAlloc(&block, 64 * MIB));
    return print_pool(pool, before);
}

/* Returns what was free before. */
static size_t take_every_kind()
{
    CUmemAllocationProp kind = on_the_card();
    CUmemGenericAllocationHandle handle;
    CUdeviceptr block;
    void *host;
    size_t before = free_bytes();

    CHECK(cuMemAlloc(&block, 512 * MIB));
    CHECK(cuMemAllocManaged(&block, 2 * MIB, CU_MEM_ATTACH_GLOBAL));
    CHECK(cuMemAllocHost(&host, 4 * MIB));
    CHECK(cuMemAllocAsync(&block, 256 * MIB, NULL));  // <ordered survivor>
    CHECK(cuMemCreate(&handle, 128 * MIB, &kind, 0)); // <virtual survivor>
    CHECK(cuCtxSynchronize());
    return before;
}

static int context_reset()
{
    use_primary_context();
    size_t before = take_every_kind();
    CHECK(cuDevicePrimaryCtxReset(0));
    use_primary_context();
    return print_taken(before);
}

static int context_released()
{
    use_primary_context();
    size_t before = take_every_kind();
    CHECK(cuDevicePrimaryCtxRelease(0));
    use_primary_context();
    return print_taken(before);
}

static int context_still_held()
{
    use_primary_context();
    use_primary_context();
    size_t before = take_every_kind();
    CHECK(cuDevicePrimaryCtxRelease(0));
    return print_taken(before);
}

static int context_destroyed()
{
    use_own_context();
    size_t before = take_every_kind();
    CHECK(cuCtxDestroy(context));
    use_own_context();
    return print_taken(before);
}

int main(int argc, char **argv)
{
    CHECK(cuInit(0));
    RUN_IF_NAMED(virtual_memory);
    RUN_IF_NAMED(pool_keeps);
    RUN_IF_NAMED(pool_trimmed);
    RUN_IF_NAMED(pool_shrinks);
    RUN_IF_NAMED(context_reset);
    RUN_IF_NAMED(context_released);
    RUN_IF_NAMED(context_still_held);
    RUN_IF_NAMED(context_destroyed);
    return EXIT_BROKEN;
}
