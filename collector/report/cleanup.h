/* cleanup.h: what came of a request to free a process's cache. */
#pragma once

#include "ledger/ledger.h"
#include "util/json.h"

/* One sentence, which the caller frees. */
char *cleanup_describe(const struct cleanup_result *result);

void cleanup_add_result(cJSON *out, const struct cleanup_result *result);

/* Adds `cleanups`: the totals, and the latest result. */
void cleanup_add_totals(cJSON *out, const struct process *process);
