/* cleanup.h: asks the tracked job to free its cache, by hand or through its collector's watchdog.
 * What came of a cleanup is in the ledger, and the tracker logs it. */
#pragma once

#include "tui/tracker.h"

/* A zeroed one is idle. */
struct cleanup {
    bool is_automatic;
    uint64_t renewed_ns;
    struct question request;
};

/* Of the focused process. Returns NULL, or why not. */
const char *cleanup_force(struct cleanup *cleanup, struct tracker *tracker, bool is_aggressive);

/* After `is_automatic` or the thresholds have changed, and with `on` false before tracking ends. */
void cleanup_tell_watchdog(struct cleanup *cleanup, const struct tracker *tracker, bool on);

/* Call often. Returns the answer to cleanup_force() once, which the caller frees; else NULL. */
char *cleanup_poll(struct cleanup *cleanup, const struct tracker *tracker);
