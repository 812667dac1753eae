/* outlook.h: what is ahead of a device: when its leaks will fill it, and whether it fits a card. */
#pragma once

#include "analysis/job.h"

/* The lines that leak, less those that are emptied from time to time; none if events were lost.
 * The caller frees it. */
leak_list outlook_leaks(const struct ledger *ledger, const struct device *device);

struct forecast {
    uint64_t made_at_step, fails_at_step; /* UNKNOWN without a leak or a capacity */
    uint64_t leaked_bytes, room_bytes;
};

struct forecast outlook_forecast(const struct ledger *ledger, const struct device *device);

struct fit {
    uint64_t capacity_bytes;
    uint64_t needed_bytes; /* as it ran: all that it reserved, and what no call accounts for */
    uint64_t least_needed_bytes; /* with no idle cache at all */
    bool ran_out;                /* then it needs more than either */
    bool is_unfinished;          /* it failed or is still running, so it may need more */
    const char *verdict;         /* "yes", "maybe" or "no" */
};

/* Against the job's capacity, or else a simulated card's. With neither, the verdict is NULL. */
struct fit outlook_fit(const struct job *job, const struct ledger *ledger,
                       const struct device *device);
