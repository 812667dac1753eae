/* story.h: a short job that uses every kind of record, as its ring would carry it. Fuzzers start
 * from it, and so reach leaks, verdicts and dumps in their first runs. */
#pragma once

#include "daemon/tracked.h"

/* No process has a pid this high, so the collector finds nothing of it in /proc. */
#define STORY_PID (1 << 30)

/* The story's last OOM comes in its second half. */
enum story_half {
    STORY_TRAINING,
    STORY_ENDING
};

/* Appends the records, as ring_reader_drain() would. */
void story_tell(enum story_half half, byte_vector *batch);

/* Begins a process of a collector that writes into an empty folder. */
struct tracked *story_begin(struct collector *collector);

/* Frees both. */
void story_end(struct tracked *tracked);
