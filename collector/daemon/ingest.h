/* ingest.h: checks what a job sent and books it. */
#pragma once

#include "daemon/tracked.h"

/* `batch` came from the process's ring, by `time_ns`. Returns how many records were malformed. */
uint64_t ingest_batch(struct tracked *tracked, byte_vector *batch, uint64_t time_ns);

/* Books a failure that was waiting to see if it would be retried, if it came before `time_ns`. */
void ingest_give_up_on_retry(struct tracked *tracked, uint64_t time_ns);
