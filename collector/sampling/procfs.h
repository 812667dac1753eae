/* procfs.h: a process's state and memory, from /proc. Any thread. */
#pragma once

#include <stdbool.h>

#include "internal/record.h"

struct process_status {
    int parent_pid;
    uint64_t start_ticks; /* tells a process from a later one with its pid */
    uint64_t cpu_ns;
    bool has_reaped_children;
};

/* False if it has ended, though `status` is filled for a zombie. */
bool procfs_status(int pid, struct process_status *status);

/* Unlike a failure of the above, never true just because we are out of descriptors. */
bool procfs_is_gone(int pid);

/* Fills a RECORD_HOST_SAMPLE. PSS is slow to read, and holds up the process's own mmap calls. */
bool procfs_sample(int pid, bool with_pss, struct record *record);

/* The number after `name` at the start of a line, or UNKNOWN. */
uint64_t procfs_field(const char *text, const char *name);
