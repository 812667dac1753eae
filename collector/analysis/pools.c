#include "analysis/pools.h"

static int compare_pools(const void *a, const void *b)
{
    const struct pool_summary *left = a, *right = b;
    return COMPARE(right->reserved_bytes, left->reserved_bytes)
               ?: COMPARE(left->stream, right->stream);
}

pool_list pools_of(const struct segment_map *map)
{
    pool_list pools = {0};

    VECTOR_EACH(segment, &map->segments) {
        struct pool_summary key = {segment->stream, segment->in_graph, segment_is_small(segment)},
                            *pool = NULL;

        VECTOR_EACH(known, &pools)
            if (known->stream == key.stream && known->in_graph == key.in_graph &&
                known->is_small == key.is_small)
                pool = known;
        if (!pool)
            *(pool = VECTOR_ADD(&pools)) = key;
        pool->segments++;
        pool->reserved_bytes += segment->size_bytes;
        pool->live_bytes += segment->live_bytes;
        if (segment->largest_free_bytes > pool->largest_free_bytes)
            pool->largest_free_bytes = segment->largest_free_bytes;
    }
    VECTOR_SORT(&pools, compare_pools);
    return pools;
}

struct idle_summary idle_of(const struct segment_map *map)
{
    struct idle_summary idle = {0};

    VECTOR_EACH(segment, &map->segments) {
        idle.idle_bytes += segment->size_bytes - segment->live_bytes;
        idle.releasable_bytes += segment->blocks || segment->in_graph ? 0 : segment->size_bytes;
        if (segment->largest_free_bytes > idle.largest_free_bytes)
            idle.largest_free_bytes = segment->largest_free_bytes;
    }
    return idle;
}
