#include "ledger/steps.h"

#include "ledger/traits.h"

/* A stack's blocks are watched across this many ends of its phase. */
#define JUDGEMENTS 3

void steps_note_survivors(const struct steps *steps, struct catalog *catalog,
                          const struct tally *allocated)
{
    for (size_t id = 0; id < allocated->rows.count && id < catalog->stacks.count; id++)
        if (catalog->stacks.items[id].phase == steps->state.phase &&
            allocated->rows.items[id].now.count)
            catalog->stacks.items[id].survived = true;
}

static void follow_phase(struct steps *steps, struct catalog *catalog,
                         const struct tally *allocated, const struct stack *stack)
{
    if (stack->phase != steps->state.phase && steps->state.phase_has_news) {
        steps_note_survivors(steps, catalog, allocated);
        VECTOR_EACH(other, &catalog->stacks)
            other->judged += other->phase == steps->state.phase && other->judged < JUDGEMENTS;
        steps->state.phase_has_news = false;
    }
    steps->state.phase = stack->phase;
    steps->state.phase_has_news |= stack->judged < JUDGEMENTS;
}

/* Marks it, and says whether it was marked in this step already. */
static bool revisit(struct steps *steps, uint64_t key)
{
    struct map_pair *visit = MAP_INSERT(&steps->visits, struct map_pair, key);
    bool again = visit->value == steps->state.number + 1;

    visit->value = steps->state.number + 1;
    return again;
}

static bool comes_round_again(struct steps *steps, const struct stack *stack, uint64_t id)
{
    __auto_type state = &steps->state;
    bool same_stack = stack->traits & TRAIT_DIRECT && revisit(steps, 2 * id + 2);

    if (stack->anchor != state->anchor) {
        state->anchor = stack->anchor;
        state->first_stack = id;
        state->visit_weight_uses = 0;
        return revisit(steps, stack->anchor);
    }
    /* A loop of one line. If that line calls a model, it must have run through its weights. */
    return same_stack || (stack->phase == PHASE_FORWARD && id == state->first_stack &&
                          state->visit_weight_uses > 2 * state->weights);
}

void steps_begin(struct steps *steps, uint64_t number, uint64_t time_ns)
{
    __auto_type state = &steps->state;

    state->training_length = state->has_backward ? state->allocations : 0;
    state->last_peak_bytes = state->peak_bytes;
    state->allocations = state->peak_bytes = state->has_backward = 0;
    state->began_ns = time_ns;
    state->number = number;
}

bool steps_note(struct steps *steps, struct catalog *catalog, const struct tally *allocated,
                uint64_t id, uint64_t live_blocks, uint64_t time_ns)
{
    const struct stack *stack = catalog_stack(catalog, id);
    __auto_type state = &steps->state;

    follow_phase(steps, catalog, allocated, stack);
    bool awaits_backward = !state->has_backward && state->allocations < 2 * state->training_length;
    bool begins = !state->is_explicit && comes_round_again(steps, stack, id) && !awaits_backward;

    if (begins) {
        steps_begin(steps, state->number + 1, time_ns);
        revisit(steps, stack->anchor);
        if (stack->traits & TRAIT_DIRECT)
            revisit(steps, 2 * id + 2);
    }
    if (stack->traits & TRAIT_USES_WEIGHT && stack->phase != PHASE_BACKWARD) {
        state->weights = state->weight_uses++ ? state->weights : live_blocks;
        state->visit_weight_uses++;
    }
    state->has_backward |= stack->phase == PHASE_BACKWARD;
    state->ever_had_backward |= state->has_backward;
    state->allocations++;
    return begins;
}
