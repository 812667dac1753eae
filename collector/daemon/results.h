/* results.h: the figures of ended regions, kept until the job that asked for them collects them. */
#pragma once

#include "ledger/ledger.h"
#include "util/json.h"

/* A zeroed one is empty. */
struct results {
    cJSON *waiting;
    uint64_t count, dropped;
    uint64_t idle_hash; /* of the last one waiting */
};

/* An observer's region_ended; the context is a struct results. */
void results_keep(void *results, const struct ledger *ledger, const struct region *region);

/* Moves them into `answer`. */
void results_hand_over(struct results *results, cJSON *answer);
void results_free(struct results *results);
