/* gauge.h: one process's use of one device, or of the host, in the same terms. */
#pragma once

#include "analysis/job.h"
#include "report/page.h"

/* Stands for a device where a process's own memory is meant. */
#define HOST DEVICE_NONE

/* Sizes may be UNKNOWN. For the host, the allocated are its PSS and the reserved its RSS. */
struct gauge {
    const struct ledger *ledger;
    const struct device *device; /* NULL for the host */
    const struct timeline *timeline;
    uint64_t allocated_bytes, reserved_bytes, peak_bytes, peak_reserved_bytes;
    uint64_t used_bytes, capacity_bytes; /* of the whole card; off a GPU, RSS and its limit */
};

/* Valid until the ledger changes. */
struct gauge gauge_read(const struct ledger *ledger, const struct device *device);

/* Negative if unknown. */
double gauge_percent(const struct gauge *gauge);
struct short_text gauge_percent_text(const struct gauge *gauge);
struct short_text gauge_name(uint64_t device);
struct short_text gauge_change_text(int64_t bytes); /* "+1.50 GiB" */

/* The one that a person would look at first; NULL for the host. */
const struct device *gauge_main_device(const struct member *member);

/* The lines that hold memory now. Of a process that is over: those at its failure, at its end if it
 * was killed, or else at the peak. */
void gauge_put_lines(struct page *page, const struct gauge *gauge, unsigned most);

/* How many fit. A line takes two rows, and the heading and the remainder take up to three. */
static inline unsigned gauge_lines_in(unsigned rows)
{
    return rows > 5 ? (rows - 3) / 2 : 1;
}

/* Why it ran out, or what it leaks, if either. */
void gauge_put_findings(struct page *page, const struct job *job, const struct member *member,
                        const struct device *device);
