#include "ledger/timeline.h"

#define FIRST_SPAN_SHIFT 10

static void double_the_span(struct timeline *timeline)
{
    struct levels *points = timeline->points.items;

    for (size_t at = 0; at < timeline->points.count; at++) {
        if (at % 2)
            levels_raise(&points[at / 2], points[at]);
        else
            points[at / 2] = points[at];
    }
    timeline->points.count = (timeline->points.count + 1) / 2;
    timeline->scale.span_shift++;
}

void timeline_advance(struct timeline *timeline, uint64_t time_ns)
{
    if (!timeline->points.count) {
        timeline->scale.start_ns = time_ns;
        timeline->scale.span_shift = FIRST_SPAN_SHIFT;
    }
    uint64_t elapsed_ns =
        time_ns > timeline->scale.start_ns ? time_ns - timeline->scale.start_ns : 0;

    while (elapsed_ns >> timeline->scale.span_shift >= TIMELINE_POINTS)
        double_the_span(timeline);
    while (elapsed_ns >> timeline->scale.span_shift >= timeline->points.count)
        *VECTOR_ADD(&timeline->points) = timeline->scale.now;
}

struct levels timeline_highest(const struct timeline *timeline, uint64_t from_ns, uint64_t to_ns)
{
    struct levels highest = {0};
    uint64_t start_ns = timeline->scale.start_ns, shift = timeline->scale.span_shift;

    if (to_ns < start_ns || !timeline->points.count)
        return highest;
    uint64_t last = (to_ns - start_ns) >> shift;
    for (uint64_t at = from_ns > start_ns ? (from_ns - start_ns) >> shift : 0;
         at <= last && at < timeline->points.count; at++)
        levels_raise(&highest, timeline->points.items[at]);
    if (last >= timeline->points.count)
        levels_raise(&highest, timeline->scale.now);
    return highest;
}
