/* steps.h: finds the iterations of the user's loop in one device's allocations.
 *
 * A step begins when the job returns to a line of the loop's body that it has been on in this step.
 * A training step also holds a backward pass, so the loops inside it don't count: those over layers
 * before it, and over parameters after it. Training starts the count again, from step 0. */
#pragma once

#include "ledger/catalog.h"
#include "ledger/tally.h"

struct visit {
    uint64_t key;  /* an anchor */
    uint64_t step; /* 1 + the last that it was seen in */
    uint64_t was_before_backward, is_of_training;
    uint64_t run_length; /* the most allocations that one pass of it has made */
};

struct steps {
    struct {
        uint64_t number, began_ns; /* of the current step, from 0 */
        uint64_t allocations, all_allocations;
        uint64_t reserved_bytes; /* when it began */
        uint64_t has_backward, ever_had_backward;
        uint64_t training_length; /* allocations in the last step with a backward pass */
        uint64_t anchor, first_stack, visit_weight_uses;      /* of the line being run */
        uint64_t run_length, usual_run_length, first_seen_at; /* its allocations so far */
        uint64_t weights, weight_uses; /* blocks before the first use of a weight; uses since */
        uint64_t phase, phase_has_news;
        uint64_t is_explicit;        /* the job marks its own steps */
        uint64_t length_at_backward; /* `allocations` at the latest one of a backward pass */
        uint64_t head,
            training_head; /* the anchors that began this step, and the last training step */
        uint64_t last_training_step;       /* 1 + its number */
        uint64_t pause_start, pause_steps; /* the latest run of steps without training */
        uint64_t recent_peaks[2];          /* of this run of a few steps, and of the one before */
    } state;
    struct map visits;
};

enum step_news {
    STEP_GOES_ON,
    STEP_BEGINS,
    STEP_COUNT_RESTARTS, /* everything so far was step 0 */
};

/* Call before an allocation is booked. */
enum step_news steps_note(struct steps *steps, struct catalog *catalog,
                          const struct tally *allocated, uint64_t stack, uint64_t live_blocks,
                          uint64_t time_ns);

void steps_begin(struct steps *steps, uint64_t number, uint64_t time_ns);

/* Marks the current phase's stacks that still hold memory as having survived it. */
void steps_note_survivors(const struct steps *steps, struct catalog *catalog,
                          const struct tally *allocated);

/* How many steps have begun since `step`. Training's clock stops during a validation pass. */
static inline uint64_t steps_since(const struct steps *steps, uint64_t step)
{
    return steps->state.number - step -
           (step < steps->state.pause_start ? steps->state.pause_steps : 0);
}

static inline uint64_t steps_recent_peak(const struct steps *steps)
{
    const uint64_t *peaks = steps->state.recent_peaks;
    return peaks[0] > peaks[1] ? peaks[0] : peaks[1];
}

/* Those that have begun. A job that marks its steps does so at their ends. */
static inline uint64_t steps_count(const struct steps *steps)
{
    return steps->state.number + (steps->state.allocations > 0);
}

/* Whether the loop so far may be one pass through a deep model: no weight need have been used
 * twice. */
static inline bool steps_may_be_layers(const struct steps *steps)
{
    return !steps->state.is_explicit && !steps->state.ever_had_backward &&
           steps->state.weight_uses && steps->state.weight_uses <= 2 * steps->state.weights;
}
