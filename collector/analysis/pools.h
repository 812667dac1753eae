/* pools.h: a segment map, summed as PyTorch's allocator divides it: by stream, graph and size. */
#pragma once

#include "ledger/ledger.h"

struct pool_summary {
    uint64_t stream;
    bool in_graph, is_small;
    uint64_t segments, reserved_bytes, live_bytes, largest_free_bytes;
};

typedef VECTOR_OF(struct pool_summary) pool_list;

/* Largest first. The caller frees it. */
pool_list pools_of(const struct segment_map *map);

struct idle_summary {
    uint64_t idle_bytes, largest_free_bytes;
    uint64_t releasable_bytes; /* in segments with no block at all */
};

struct idle_summary idle_of(const struct segment_map *map);

static inline bool segment_is_small(const struct segment *segment)
{
    return segment->size_bytes <= (uint64_t)2 << 20;
}
