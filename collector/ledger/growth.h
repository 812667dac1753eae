/* growth.h: each line's floor, the least that it has held from each step on. A line leaks if its
 * floor has risen over many steps and is still rising. */
#pragma once

#include "ledger/steps.h"

/* A shorter run shows no leak. */
#define GROWTH_STEPS_TO_TELL 6

/* From `step` on, the line has never held less than this. */
struct floor {
    uint64_t step, bytes, count, rises;
};

struct line_growth {
    struct {
        uint64_t stack, stack_bytes; /* the one that holds most */
        struct share now;
        uint64_t crest_bytes, crest_rises;      /* the highest floor since it last fell */
        uint64_t most_blocks, most_blocks_step; /* since then, too */
        uint64_t bursts, burst_bytes; /* times that a long rise was freed at once; the highest */
    } facts;
    VECTOR_OF(struct floor) floors; /* rising; thinned out when there are many */
};

struct leak {
    uint64_t stack;
    struct share held;
    uint64_t grown_bytes, bytes_per_step, since_step, bursts;
    uint64_t pace_bytes;  /* averaged over every step, for forecasts */
    uint64_t is_periodic; /* it has been this high before, and was freed */
};

typedef VECTOR_OF(struct leak) leak_list;

struct growth {
    VECTOR_OF(struct line_growth) lines;
    struct map indices;           /* 1 + a site's frame -> 1 + its index in `lines` */
    VECTOR_OF(uint32_t) by_stack; /* the same, or 0 until looked up; not in a checkpoint */
    leak_list leaks;     /* as of the last step's start: a job frees everything as it exits */
    uint64_t has_fallen; /* a long rise has been freed since */
};

/* Call after the tally has changed. */
void growth_note(struct growth *growth, const struct catalog *catalog,
                 const struct tally *allocated, uint64_t stack, struct share change, uint64_t step);

/* Replaces the list with the lines that leak now, fastest first. */
void growth_list(const struct growth *growth, const struct steps *steps, leak_list *leaks);

/* Everything so far was step 0. */
void growth_restart(struct growth *growth);

void growth_free(struct growth *growth);
