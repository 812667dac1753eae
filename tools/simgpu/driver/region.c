#include <search.h>
#include <sys/mman.h>

#include "driver.h"

static void *tree;

CUdeviceptr pages_map(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return 0;
    /* Else writing one scalar could make 2 MiB resident. */
    madvise(pages, size, MADV_NOHUGEPAGE);
    return (uintptr_t)pages;
}

void pages_unmap(CUdeviceptr start, size_t size)
{
    munmap(address_to_pointer(start), size);
}

/* Regions never overlap, so calling overlapping ranges equal still orders them. */
static int compare_ranges(const void *left_region, const void *right_region)
{
    const struct region *left = left_region;
    const struct region *right = right_region;

    if (left->start < right->start)
        return right->start - left->start < left->size ? 0 : -1;
    return left->start - right->start < right->size ? 0 : 1;
}

static void release(struct object *object)
{
    struct region *region = (struct region *)object;

    tdelete(region, &tree, compare_ranges);
    if (region->settle)
        region->settle(region);
    if (region->kind != REGION_REGISTERED && region->kind != REGION_MAPPED)
        pages_unmap(region->start, region->size);
}

static bool insert(struct region *region)
{
    struct region **node = tsearch(region, &tree, compare_ranges);
    return node && *node == region;
}

struct region *region_add(const struct region *plan, struct context *owner)
{
    static uint64_t serial;
    struct region *region = object_new(OBJECT_REGION, sizeof *region, owner);
    if (!region)
        return NULL;

    struct object header = region->object;
    *region = *plan;
    region->object = header;
    region->serial = ++serial;
    region->start = plan->start ? plan->start : pages_map(plan->size);
    if (region->start && insert(region)) {
        region->object.release = release;
        return region;
    }
    if (region->start && !plan->start)
        pages_unmap(region->start, region->size);
    object_delete(region);
    return NULL;
}

struct region *region_overlapping(CUdeviceptr start, size_t size)
{
    const struct region key = {.start = start, .size = size};
    struct region **found = tfind(&key, &tree, compare_ranges);
    return found ? *found : NULL;
}

struct region *region_at(CUdeviceptr start)
{
    struct region *region = region_overlapping(start, 1);
    return region && region->start == start ? region : NULL;
}

/* The pages stay, since the child may still read pinned buffers. */
void region_forget(void)
{
    for (struct region *region; (region = object_first(OBJECT_REGION));) {
        tdelete(region, &tree, compare_ranges);
        region->object.release = NULL;
        object_delete(region);
    }
}
