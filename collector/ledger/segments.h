/* segments.h: how a framework's blocks lie in its reservations, and which of them pin idle bytes.
 */
#pragma once

#include "ledger/tally.h"

struct ledger;
struct device;

struct segment {
    uint64_t address, size_bytes, stack;
    uint64_t stream, in_graph; /* the stream may be UNKNOWN */
    uint64_t live_bytes, blocks, largest_free_bytes;
    uint64_t pin_stack; /* of its smallest block */
    uint64_t picture;   /* a bit for each 64th of it that is at least partly live */
};

struct segment_map {
    VECTOR_OF(struct segment) segments; /* by address; adjoining virtual mappings are one */
    holding_list pins; /* each segment's idle bytes, shared among its blocks' stacks */
};

/* Replaces the map's contents. */
void segment_map_take(struct segment_map *map, const struct ledger *ledger,
                      const struct device *device);
void segment_map_free(struct segment_map *map);
