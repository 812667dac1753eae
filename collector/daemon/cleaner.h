/* cleaner.h: asks a process to free its cache, for a client or as the watchdog, and books what came
 * of it. For the bookkeeper only. */
#pragma once

#include <stdbool.h>

#include "internal/record.h"
#include "util/json.h"
#include "util/vector.h"

struct tracked;

struct cleanup_client {
    int fd;
    uint64_t request, deadline_ns;
};

/* A zeroed one is idle. */
struct cleaner {
    uint64_t requests;
    bool is_aggressive;      /* the latest request */
    uint64_t released_bytes; /* on its GPUs, since the job last began a cleanup */
    uint64_t watchdog_until_ns;
    double leased_percent[2]; /* a client's own thresholds until then; 0 for the usual */
    struct {
        uint64_t time_ns, events;
    } triggered[2]; /* when the watchdog last asked for a standard and an aggressive one */
    VECTOR_OF(struct cleanup_client) clients;
};

/* Takes `fd`, and answers on it once the job has, or after `wait_ns`. */
void cleaner_request(struct tracked *tracked, bool is_aggressive, int fd, uint64_t wait_ns);

/* Takes the job's RECORD_CLEANUP. False if it is malformed. */
bool cleaner_ingest(struct tracked *tracked, struct record record);

/* Runs the watchdog, and answers the clients that have waited long enough. */
void cleaner_tick(struct tracked *tracked);

void cleaner_free(struct tracked *tracked);
