/* chrome_tracks.h: a job's tracks in a Chrome trace: counters, steps, regions, allocations and
 * OOMs. */
#pragma once

#include "export/export.h"
#include "export/trace_events.h"

/* What to show, by the wall clock. */
struct time_window {
    uint64_t from_ns, to_ns;
};

/* With a window, the tracks are guests in another trace; else it is NULL. Returns
 * whether all of the recordings could be read. */
bool chrome_write_tracks(struct trace_writer *writer, const struct export_request *request,
                         const struct job *job, const struct time_window *window);
