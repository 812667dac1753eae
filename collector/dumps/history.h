/* history.h: a process's most recent events, for its dumps. The live set is in the ledger, so old
 * blocks keep their stacks however short this is. */
#pragma once

#include <stdint.h>

#include "util/vector.h"

struct past_event {
    uint64_t time_ns, address, allocated_bytes, reserved_bytes;
    int64_t change_bytes;
    uint32_t stack;
    uint16_t device;
    uint8_t kind;
};

struct history {
    VECTOR_OF(struct past_event) events; /* circular once it is full */
    size_t capacity, oldest;
};

/* The place for a new event. */
static inline struct past_event *history_add(struct history *history)
{
    if (history->events.count < history->capacity)
        return VECTOR_ADD(&history->events);
    struct past_event *event = &history->events.items[history->oldest];
    history->oldest = history->oldest + 1 < history->events.count ? history->oldest + 1 : 0;
    return event;
}

/* Index 0 is the oldest. */
static inline const struct past_event *history_at(const struct history *history, size_t index)
{
    return &history->events.items[(history->oldest + index) % history->events.count];
}

/* A copy of the `count` events before index `end`, or of as many as there are. The caller frees
 * its `events`. */
static inline struct history history_slice(const struct history *history, size_t end, size_t count)
{
    struct history slice = {.capacity = count};

    for (size_t index = end > count ? end - count : 0; index < end; index++)
        *history_add(&slice) = *history_at(history, index);
    return slice;
}
