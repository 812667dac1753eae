/* cleanup.h: frees PyTorch's cache when the collector asks. The work is done by the one thread that
 * we ever start, and only in a Python job that was asked or has the watchdog on. */
#pragma once

#include <stdbool.h>

#include "internal/ring.h"

/* Starts the thread, unless it runs. Never takes the GIL, so hooks may call it. */
void cleanup_listen(struct ring *ring);

/* The same if a request is waiting. A job with no Python answers it here. */
void cleanup_check(struct ring *ring);

/* While set, no thread is started: exit and exec may be called from a signal handler. */
void cleanup_set_leaving(bool is_leaving);

/* Waits, for a bounded time, until a cleanup in progress is over. */
void cleanup_wait(void);

/* From the atexit callback, with the GIL. Lets a cleanup finish, and allows no other. */
void cleanup_stop(void);

void cleanup_after_fork_in_child(void);
