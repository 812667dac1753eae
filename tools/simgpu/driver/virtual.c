/* Virtual memory. Physical memory lives until it has no reference and no mapping. Its contents
 * belong to the address, so two mappings of one handle don't see each other's writes. */
#include <stdlib.h>
#include <sys/mman.h>

#include "driver.h"

#define GRANULARITY ((size_t)2 << 20)
#define FIRST_HANDLE 0x1000

struct reservation {
    struct object object;
    CUdeviceptr start;
    size_t size;
};

struct physical {
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties;
    CUdevice device;
    size_t size;
    unsigned references, mappings;
    struct physical *next_unused;
};

/* Indexed by handle. The handle that was freed last is the next one given out. */
static struct physical **physicals;
static size_t physical_count;
static struct physical *unused;

static bool granular(uint64_t value)
{
    return value % GRANULARITY == 0;
}

static bool add_unused(void)
{
    if ((physical_count & (physical_count - 1)) == 0) {
        void *grown = reallocarray(physicals, 2 * physical_count + 1, sizeof(struct physical *));
        if (!grown)
            return false;
        physicals = grown;
    }
    unused = calloc(1, sizeof *unused);
    if (!unused)
        return false;
    unused->handle = FIRST_HANDLE + physical_count;
    physicals[physical_count++] = unused;
    return true;
}

static CUresult find(CUmemGenericAllocationHandle handle, struct physical **out)
{
    REQUIRE(handle - FIRST_HANDLE < physical_count);
    *out = physicals[handle - FIRST_HANDLE];
    REQUIRE((*out)->references);
    return CUDA_SUCCESS;
}

static void free_if_unreachable(struct physical *physical)
{
    if (physical->references || physical->mappings)
        return;
    books_give(physical->device, ACCOUNT_LIVE, physical->size);
    physical->next_unused = unused;
    unused = physical;
}

void virtual_forget(void)
{
    while (physical_count)
        free(physicals[--physical_count]);
    unused = NULL;
}

CUresult cuMemGetAllocationGranularity(size_t *out, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    TRY(driver_ready());
    REQUIRE(out && properties && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    *out = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *out, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER();
    CUdevice device;
    REQUIRE(out && size && granular(size) && !flags);
    REQUIRE(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    TRY(books_locate(properties->location, &device));
    if (properties->requestedHandleTypes > CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!unused && !add_unused())
        return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(books_take(device, ACCOUNT_LIVE, size));

    struct physical *physical = unused;
    unused = physical->next_unused;
    physical->properties = *properties;
    physical->device = device;
    physical->size = size;
    physical->references = 1;
    *out = physical->handle;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER();
    struct physical *physical;
    TRY(find(handle, &physical));
    physical->references--;
    free_if_unreachable(physical);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *out, void *address)
{
    ENTER();
    const struct region *region = region_overlapping((uintptr_t)address, 1);
    REQUIRE(out && region && region->kind == REGION_MAPPED);
    struct physical *physical = region->source;
    physical->references++;
    *out = physical->handle;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *out,
                                                CUmemGenericAllocationHandle handle)
{
    ENTER();
    struct physical *physical;
    REQUIRE(out);
    TRY(find(handle, &physical));
    *out = physical->properties;
    return CUDA_SUCCESS;
}

static CUdeviceptr map_aligned(size_t size, size_t alignment)
{
    CUdeviceptr pages = size + alignment > size ? pages_map(size + alignment) : 0;
    if (!pages)
        return 0;

    size_t lead = -pages & (alignment - 1);
    if (lead)
        pages_unmap(pages, lead);
    pages_unmap(pages + lead + size, alignment - lead);
    return pages + lead;
}

/* The requested address is only a hint, as in CUDA. */
CUresult cuMemAddressReserve(CUdeviceptr *out, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    ENTER();
    REQUIRE(out && size && granular(size) && granular(hint) && !flags);
    REQUIRE((alignment & (alignment - 1)) == 0);

    struct reservation *reservation = object_new(OBJECT_RESERVATION, sizeof *reservation, NULL);
    if (!reservation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    reservation->size = size;
    reservation->start = map_aligned(size, alignment > GRANULARITY ? alignment : GRANULARITY);
    if (!reservation->start) {
        object_delete(reservation);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *out = reservation->start;
    return CUDA_SUCCESS;
}

static struct reservation *reservation_around(CUdeviceptr start, size_t size)
{
    OBJECT_EACH(struct reservation, reservation, OBJECT_RESERVATION)
    if (size <= reservation->size && start - reservation->start <= reservation->size - size)
        return reservation;
    return NULL;
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t size)
{
    ENTER();
    struct reservation *reservation = reservation_around(start, size);
    REQUIRE(reservation && reservation->size == size && !region_overlapping(start, size));
    pages_unmap(start, size);
    object_delete(reservation);
    return CUDA_SUCCESS;
}

static void settle(struct region *region)
{
    struct physical *physical = region->source;

    madvise(address_to_pointer(region->start), region->size, MADV_DONTNEED);
    physical->mappings--;
    free_if_unreachable(physical);
}

CUresult cuMemMap(CUdeviceptr start, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    ENTER();
    struct physical *physical;
    TRY(find(handle, &physical));
    REQUIRE(size && size <= physical->size && granular(start | size) && !offset && !flags);
    REQUIRE(reservation_around(start, size) && !region_overlapping(start, size));

    const struct region plan = {.kind = REGION_MAPPED,
                                .device = physical->device,
                                .start = start,
                                .size = size,
                                .source = physical,
                                .settle = settle};
    if (!region_add(&plan, NULL))
        return CUDA_ERROR_OUT_OF_MEMORY;
    physical->mappings++;
    return CUDA_SUCCESS;
}

static bool is_whole_mappings(CUdeviceptr start, size_t size)
{
    for (size_t covered = 0; covered < size;) {
        const struct region *region = region_at(start + covered);
        if (!region || region->kind != REGION_MAPPED || region->size > size - covered)
            return false;
        covered += region->size;
    }
    return size > 0;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size)
{
    ENTER();
    REQUIRE(is_whole_mappings(start, size));
    for (struct region *region; (region = region_overlapping(start, size));)
        object_delete(region);
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr start, size_t size, const CUmemAccessDesc *access, size_t count)
{
    ENTER();
    CUdevice device;
    REQUIRE(access && count && is_whole_mappings(start, size));
    for (size_t i = 0; i < count; i++)
        TRY(books_locate(access[i].location, &device));
    return CUDA_SUCCESS;
}
