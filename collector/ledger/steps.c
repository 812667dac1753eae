#include "ledger/steps.h"

#include "ledger/traits.h"

/* A stack's blocks are watched across this many ends of its phase. */
#define JUDGEMENTS 3
#define STEPS_PER_PEAK 8

/* More in a row than this, from one line, are a loop. */
#define MOST_ALLOCATIONS_OF_A_LINE 8

void steps_note_survivors(const struct steps *steps, struct catalog *catalog,
                          const struct tally *allocated)
{
    for (size_t id = 0; id < allocated->rows.count && id < catalog->stacks.count; id++) {
        struct stack *stack = &catalog->stacks.items[id];
        if (stack->phase == steps->state.phase &&
            allocated->rows.items[id].now.bytes > stack->survived)
            stack->survived = allocated->rows.items[id].now.bytes;
    }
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
static bool revisit(struct steps *steps, uint64_t key, const struct visit **found)
{
    __auto_type state = &steps->state;
    struct visit *visit = MAP_INSERT(&steps->visits, struct visit, key);

    *found = visit;
    if (visit->step == state->number + 1)
        return true;
    visit->is_of_training |=
        visit->was_before_backward && visit->step && visit->step == state->last_training_step;
    visit->was_before_backward = !state->has_backward;
    visit->step = state->number + 1;
    return false;
}

static bool is_a_loop_of_steps(const struct steps *steps, const struct stack *stack,
                               const struct visit *visit)
{
    __auto_type state = &steps->state;

    if (stack->phase == PHASE_BACKWARD || stack->phase == PHASE_OPTIMIZER)
        return false;
    if (!state->has_backward)
        return !visit->is_of_training || state->allocations >= 2 * state->training_length;
    return visit->was_before_backward || stack->phase == PHASE_FORWARD ||
           state->allocations >= 4 * state->length_at_backward;
}

static void enter_line(struct steps *steps, const struct stack *stack, uint64_t id,
                       const struct visit *visit)
{
    __auto_type state = &steps->state;

    if (state->run_length > state->usual_run_length &&
        state->run_length <= MOST_ALLOCATIONS_OF_A_LINE) {
        struct visit *left = MAP_FIND(&steps->visits, struct visit, state->anchor);
        if (left)
            left->run_length = state->run_length;
    }
    state->anchor = stack->anchor;
    state->first_stack = id;
    state->visit_weight_uses = 0;
    state->run_length = 1;
    state->first_seen_at = 0;
    state->usual_run_length = visit->run_length;
}

static bool begins_a_step(struct steps *steps, const struct stack *stack, uint64_t id)
{
    __auto_type state = &steps->state;
    const struct visit *visit;

    if (stack->anchor != state->anchor) {
        bool again = revisit(steps, stack->anchor, &visit);
        enter_line(steps, stack, id, visit);
        return again ? is_a_loop_of_steps(steps, stack, visit)
                     : stack->anchor == state->training_head; /* back from validation */
    }
    /* A loop of one line, which has run for longer than that line ever did before. If it calls a
     * model, it must have run through its weights. */
    if (stack->traits & TRAIT_DIRECT &&
        state->run_length - state->first_seen_at > 2 * MOST_ALLOCATIONS_OF_A_LINE) {
        state->first_stack = id; /* the line's first allocation was not part of its loop */
        state->first_seen_at = state->run_length++;
        return false;
    }
    state->first_seen_at = id == state->first_stack ? state->run_length : state->first_seen_at;
    if (++state->run_length <= state->usual_run_length || id != state->first_stack)
        return false;
    return (stack->traits & TRAIT_DIRECT ||
            (stack->phase == PHASE_FORWARD && state->visit_weight_uses > 2 * state->weights)) &&
           revisit(steps, stack->anchor, &visit) && is_a_loop_of_steps(steps, stack, visit);
}

void steps_begin(struct steps *steps, uint64_t number, uint64_t time_ns)
{
    __auto_type state = &steps->state;

    if (state->has_backward) {
        state->last_training_step = state->number + 1;
        state->training_head = state->head;
    } else if (state->last_training_step && !state->is_explicit) {
        state->pause_start = state->last_training_step;
        state->pause_steps = number - state->pause_start;
    }
    if (number % STEPS_PER_PEAK == 0) {
        state->recent_peaks[1] = state->recent_peaks[0];
        state->recent_peaks[0] = 0;
    }
    state->training_length = state->has_backward ? state->allocations
                             : state->allocations < 2 * state->training_length
                                 ? state->training_length
                                 : 0;
    state->allocations = state->has_backward = 0;
    state->began_ns = time_ns;
    state->number = number;
}

static enum step_news detect(struct steps *steps, const struct stack *stack, uint64_t id,
                             uint64_t time_ns)
{
    __auto_type state = &steps->state;
    const struct visit *visit;

    if (stack->phase == PHASE_BACKWARD && !state->ever_had_backward && state->number) {
        MAP_EACH(struct visit, earlier, &steps->visits)
            earlier->step = 1;
        state->number = state->head = 0;
        state->allocations = state->all_allocations;
        return STEP_COUNT_RESTARTS;
    }
    if (!begins_a_step(steps, stack, id))
        return STEP_GOES_ON;
    steps_begin(steps, state->number + 1, time_ns);
    state->head = stack->anchor;
    state->visit_weight_uses = 0;
    revisit(steps, stack->anchor, &visit);
    return STEP_BEGINS;
}

enum step_news steps_note(struct steps *steps, struct catalog *catalog,
                          const struct tally *allocated, uint64_t id, uint64_t live_blocks,
                          uint64_t time_ns)
{
    const struct stack *stack = catalog_stack(catalog, id);
    __auto_type state = &steps->state;

    follow_phase(steps, catalog, allocated, stack);
    enum step_news news = state->is_explicit ? STEP_GOES_ON : detect(steps, stack, id, time_ns);

    if (stack->traits & TRAIT_USES_WEIGHT && stack->phase != PHASE_BACKWARD) {
        state->weights = state->weight_uses++ ? state->weights : live_blocks;
        state->visit_weight_uses++;
    }
    state->allocations++;
    state->all_allocations++;
    if (stack->phase == PHASE_BACKWARD) {
        state->has_backward = state->ever_had_backward = true;
        state->length_at_backward = state->allocations;
    }
    return news;
}
