/* checkpoint.h: the ledger's own serialization. */
#pragma once

#include "ledger/ledger.h"

/* Appends the ledger to `out`. */
void checkpoint_save(const struct ledger *ledger, byte_vector *out);

/* Fills a ledger that has not been initialised. On false the data was bad, and the ledger is an
 * empty one. Either way the caller frees it. */
bool checkpoint_load(struct ledger *ledger, const char *data, size_t size);

/* The present of the ledger that it holds, without loading it. */
uint64_t checkpoint_time_ns(const char *data, size_t size);
