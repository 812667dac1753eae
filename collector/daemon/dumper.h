/* dumper.h: decides when a process gets a dump, and which of its dumps are kept. */
#pragma once

#include "analysis/job.h"
#include "daemon/tracked.h"

/* The ledger has just counted an OOM. */
void dumper_on_oom(struct tracked *tracked);

/* The process has exited, or is gone. Brings its dumps up to date, and may make a last one. */
void dumper_on_end(struct tracked *tracked);

/* The collector's processes, less `except`, as a job that borrows their ledgers. The caller frees
 * only `members`. */
struct job collector_job(const struct collector *collector, const struct tracked *except);
