/* steps.h: finds the iterations of the user's loop in one device's allocations.
 *
 * A step begins when the job returns to a line of the loop's body that it has been on in this step.
 * In training, a step must also hold a backward pass, so loops inside it don't count. */
#pragma once

#include "ledger/catalog.h"
#include "ledger/tally.h"

struct steps {
    struct {
        uint64_t number, began_ns; /* of the current step, from 0 */
        uint64_t allocations, peak_bytes, last_peak_bytes;
        uint64_t reserved_bytes; /* when it began */
        uint64_t has_backward, ever_had_backward;
        uint64_t training_length; /* allocations in the step before, if it had a backward pass */
        uint64_t anchor, first_stack, visit_weight_uses; /* of the line being run */
        uint64_t weights, weight_uses; /* blocks before the first use of a weight; uses since */
        uint64_t phase, phase_has_news;
        uint64_t is_explicit; /* the job marks its own steps */
    } state;
    struct map visits; /* an anchor or a stack -> 1 + the last step that it was seen in */
};

/* Call before an allocation is booked. Returns whether it begins a step. */
bool steps_note(struct steps *steps, struct catalog *catalog, const struct tally *allocated,
                uint64_t stack, uint64_t live_blocks, uint64_t time_ns);

void steps_begin(struct steps *steps, uint64_t number, uint64_t time_ns);

/* Marks the current phase's stacks that still hold memory as having survived it. */
void steps_note_survivors(const struct steps *steps, struct catalog *catalog,
                          const struct tally *allocated);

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
