#include "ledger/growth.h"

#define MOST_FLOORS 48
#define LEAST_RISES 5

/* A single block that is replaced by a larger one must keep that up for longer: sizes that merely
 * vary also give a few rises. */
#define LEAST_RISES_OF_ONE_BLOCK 12

void growth_free(struct growth *growth)
{
    VECTOR_EACH(line, &growth->lines)
        VECTOR_FREE(&line->floors);
    VECTOR_FREE(&growth->lines);
    VECTOR_FREE(&growth->leaks);
    VECTOR_FREE(&growth->by_stack);
    map_free(&growth->indices);
}

void growth_restart(struct growth *growth)
{
    VECTOR_EACH(line, &growth->lines) {
        line->floors.count = 0;
        line->facts.most_blocks = 0;
        line->facts.crest_bytes = line->facts.crest_rises = line->facts.bursts =
            line->facts.burst_bytes = 0;
        if (line->facts.now.bytes)
            *VECTOR_ADD(&line->floors) =
                (struct floor){0, line->facts.now.bytes, line->facts.now.count, 1};
    }
}

static __attribute__((noinline)) void look_up_line(struct growth *growth, uint64_t stack,
                                                   uint64_t site)
{
    struct map_pair *index = MAP_INSERT(&growth->indices, struct map_pair, (site + 1) ?: 1);

    if (!index->value || index->value > growth->lines.count) {
        VECTOR_ADD(&growth->lines);
        index->value = growth->lines.count;
    }
    if (stack >= growth->by_stack.count)
        VECTOR_EXTEND(&growth->by_stack, stack + 1 - growth->by_stack.count);
    growth->by_stack.items[stack] = (uint32_t)index->value;
}

static struct line_growth *line_of(struct growth *growth, const struct catalog *catalog,
                                   uint64_t stack)
{
    if (stack >= growth->by_stack.count || !growth->by_stack.items[stack])
        look_up_line(growth, stack, catalog_stack(catalog, stack)->site);
    return &growth->lines.items[growth->by_stack.items[stack] - 1];
}

static void raise_floor(struct line_growth *line, uint64_t step)
{
    __auto_type floors = &line->floors;

    if (floors->count >=
        MOST_FLOORS) { /* every other one of the older half goes, but not the first two */
        for (size_t at = MOST_FLOORS / 2; at >= 2; at -= 2)
            VECTOR_REMOVE(floors, at);
    }
    uint64_t rises = floors->count ? floors->items[floors->count - 1].rises : 0;
    if (!floors->count || floors->items[floors->count - 1].step != step)
        *VECTOR_ADD(floors) = (struct floor){.step = step, .rises = rises + 1};

    struct floor *top = &floors->items[floors->count - 1];
    top->bytes = line->facts.now.bytes;
    top->count = line->facts.now.count;
    if (top->count > line->facts.most_blocks) {
        line->facts.most_blocks = top->count;
        line->facts.most_blocks_step = step;
    }
    if (top->bytes > line->facts.crest_bytes) {
        line->facts.crest_bytes = top->bytes;
        line->facts.crest_rises = top->rises;
    }
}

static void lower_floor(struct growth *growth, struct line_growth *line)
{
    __auto_type floors = &line->floors;
    __auto_type facts = &line->facts;

    while (floors->count &&
           (floors->count > 1 ? floors->items[floors->count - 2].bytes : 0) >= facts->now.bytes)
        floors->count--;
    if (floors->count) {
        floors->items[floors->count - 1].bytes = facts->now.bytes;
        floors->items[floors->count - 1].count = facts->now.count;
    }
    if (facts->now.bytes > facts->crest_bytes / 2)
        return;
    if (facts->crest_rises >= LEAST_RISES) {
        growth->has_fallen = true;
        facts->bursts += facts->crest_bytes > facts->burst_bytes / 2;
        facts->burst_bytes =
            facts->crest_bytes > facts->burst_bytes ? facts->crest_bytes : facts->burst_bytes;
    }
    facts->crest_bytes = facts->crest_rises = facts->most_blocks = 0;
}

void growth_note(struct growth *growth, const struct catalog *catalog,
                 const struct tally *allocated, uint64_t stack, struct share change, uint64_t step)
{
    struct line_growth *line = line_of(growth, catalog, stack);
    uint64_t stack_bytes = allocated->rows.items[stack].now.bytes;

    line->facts.now.bytes += change.bytes;
    line->facts.now.count += change.count;
    if (stack == line->facts.stack || stack_bytes > line->facts.stack_bytes) {
        line->facts.stack = stack;
        line->facts.stack_bytes = stack_bytes;
    }
    if ((int64_t)change.bytes > 0)
        raise_floor(line, step);
    else
        lower_floor(growth, line);
}

/* Where to measure the rate from: the start, unless it has lately become much faster. */
static const struct floor *rate_start(const struct floor *first, const struct floor *last)
{
    const struct floor *recent = last - first > LEAST_RISES ? last - LEAST_RISES : first;
    uint64_t all_bytes = (last->bytes - first->bytes) / ((last->rises - first->rises) ?: 1);

    return recent->step < last->step && recent->rises < last->rises &&
                   (last->bytes - recent->bytes) / (last->rises - recent->rises) / 2 > all_bytes
               ? recent
               : first;
}

static bool read_leak(const struct line_growth *line, const struct steps *steps, struct leak *leak)
{
    const struct floor *floors = line->floors.items;
    size_t count = line->floors.count;

    if (count < 4 || floors[count - 1].rises < floors[0].rises + LEAST_RISES - 1)
        return false;
    /* The first rise holds the warm-up, and the last what the step has yet to free. */
    const struct floor *first = &floors[1], *last = &floors[count - 2], *top = &floors[count - 1];
    uint64_t rises = last->rises - first->rises, span = last->step - first->step;
    if (!rises || !span || last->bytes <= first->bytes)
        return false;

    uint64_t gap = (span + rises - 1) / rises, grown_bytes = last->bytes - first->bytes;
    bool keeps_blocks = last->count >= first->count + (rises + 1) / 2;
    /* What a bounded cache has just added is transient, so it is the floor below that must be
     * recent. */
    bool is_rising = steps_since(steps, last->step) <= 3 * gap + 1;
    /* A full cache of varying sizes has recent floors too, but no more blocks than it has had. */
    bool gains_blocks =
        keeps_blocks && steps_since(steps, line->facts.most_blocks_step) <= 3 * gap + 1;
    bool swells =
        rises >= LEAST_RISES_OF_ONE_BLOCK && gap <= 2 && last->count < first->count + rises / 2;
    if (!is_rising || !(gains_blocks || swells))
        return false;

    bool began_at_once = first->step - floors[0].step <= 2 * gap;
    uint64_t before_bytes =
        floors[0].bytes -
        (began_at_once && floors[0].bytes >= grown_bytes / rises ? grown_bytes / rises : 0);
    const struct floor *from = rate_start(first, last);
    bool counts_true_steps =
        (steps->state.last_training_step == steps->state.number && !steps->state.pause_steps) ||
        steps->state.is_explicit;
    *leak = (struct leak){
        .stack = line->facts.stack,
        .held = line->facts.now,
        .grown_bytes = top->bytes - before_bytes,
        /* Without a backward pass, an inner loop may have been taken for the steps. */
        .bytes_per_step = (last->bytes - from->bytes) /
                          (counts_true_steps ? last->step - from->step : last->rises - from->rises),
        .since_step = began_at_once ? floors[0].step : first->step,
        .bursts = line->facts.bursts,
        .pace_bytes = (last->bytes - from->bytes) / (last->step - from->step),
        .is_periodic = top->bytes <= line->facts.burst_bytes + line->facts.burst_bytes / 8,
    };
    return true;
}

static int compare_leaks(const void *a, const void *b)
{
    const struct leak *left = a, *right = b;
    return COMPARE(right->bytes_per_step, left->bytes_per_step)
               ?: COMPARE(left->stack, right->stack);
}

void growth_list(const struct growth *growth, const struct steps *steps, leak_list *leaks)
{
    struct leak leak;

    leaks->count = 0;
    VECTOR_EACH(line, &growth->lines)
        if (!steps_may_be_layers(steps) && read_leak(line, steps, &leak))
            *VECTOR_ADD(leaks) = leak;
    VECTOR_SORT(leaks, compare_leaks);
}
