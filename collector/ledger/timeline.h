/* timeline.h: two figures over a whole run, in fixed space. A point keeps the highest values of its
 * span, so no peak is lost when spans double. */
#pragma once

#include <stdint.h>

#include "util/vector.h"

#define TIMELINE_POINTS 512

/* Allocated and reserved bytes for a device; PSS and RSS for a process. */
struct levels {
    uint64_t inner_bytes, outer_bytes;
};

struct timeline {
    struct {
        uint64_t start_ns, span_shift; /* a point spans 2^span_shift nanoseconds */
        struct levels now;
    } scale;
    VECTOR_OF(struct levels) points;
};

static inline void levels_raise(struct levels *levels, struct levels to)
{
    if (to.inner_bytes > levels->inner_bytes)
        levels->inner_bytes = to.inner_bytes;
    if (to.outer_bytes > levels->outer_bytes)
        levels->outer_bytes = to.outer_bytes;
}

void timeline_advance(struct timeline *timeline, uint64_t time_ns);

static inline void timeline_note(struct timeline *timeline, uint64_t time_ns, struct levels now)
{
    if ((time_ns - timeline->scale.start_ns) >> timeline->scale.span_shift >=
        timeline->points.count)
        timeline_advance(timeline, time_ns);
    levels_raise(&timeline->points.items[timeline->points.count - 1], now);
    timeline->scale.now = now;
}

/* The highest levels between two times. */
struct levels timeline_highest(const struct timeline *timeline, uint64_t from_ns, uint64_t to_ns);
