/* Steps, leaks and regions, from records alone. */
#include "unit.h"

#include "analysis/outlook.h"

#define AUTO_LEAKS __attribute__((cleanup(free_leaks))) leak_list

static void free_leaks(leak_list *leaks)
{
    VECTOR_FREE(leaks);
}

static uint32_t line(struct ledger *ledger, uint64_t number)
{
    return add_stack(ledger, number, "pytorch", 0);
}

static void give_back(struct ledger *ledger, uint64_t address)
{
    apply(ledger, (struct record){RECORD_FREE, 0, GPU, .block.address = address});
}

static void borrow(struct ledger *ledger, uint32_t stack, uint64_t size)
{
    allocate(ledger, stack, 1, size);
    give_back(ledger, 1);
}

static uint64_t steps_of(struct ledger *ledger)
{
    return steps_count(&ledger_device(ledger, GPU)->steps);
}

static leak_list leaks_of(struct ledger *ledger)
{
    return outlook_leaks(ledger, ledger_device(ledger, GPU));
}

TEST(loops_over_layers_and_parameters_are_not_steps)
{
    AUTO_LEDGER ledger;

    ledger_init(&ledger);
    uint32_t batch = line(&ledger, 1), layer = line(&ledger, 2), update = line(&ledger, 4);
    uint32_t backward = add_stack(&ledger, 3, "pytorch", FLAG_BACKWARD);
    for (int step = 0; step < 7; step++) {
        borrow(&ledger, batch, MIB);
        for (int at = 0; at < 3 * 20; at++)
            borrow(&ledger, at < 20 ? layer : at < 40 ? backward : update, MIB);
    }
    assert_int_equal(steps_of(&ledger), 7);
}

TEST(a_line_that_allocates_twice_is_not_a_loop)
{
    AUTO_LEDGER ledger;

    ledger_init(&ledger);
    uint32_t twice = line(&ledger, 1), once = line(&ledger, 2);
    for (int at = 0; at < 3 * 50; at++)
        borrow(&ledger, at % 3 < 2 ? twice : once, MIB);
    assert_int_equal(steps_of(&ledger), 51); /* the first pass cannot be told from a loop */
}

/* Keeps `bytes` more at each of `steps`. */
static void leak(struct ledger *ledger, uint32_t first_stack, int steps, uint64_t bytes)
{
    for (int step = 0; step < steps; step++) {
        borrow(ledger, first_stack, 100 * MIB);
        allocate(ledger, first_stack + 1, 2 + ledger->process.now_ns, bytes);
    }
}

TEST(a_leaks_rate_is_its_recent_one_once_it_has_sped_up)
{
    AUTO_LEDGER ledger;

    ledger_init(&ledger);
    uint32_t first = line(&ledger, 1), kept = line(&ledger, 2);
    leak(&ledger, first, 200, MIB);
    AUTO_LEAKS steady = leaks_of(&ledger);
    leak(&ledger, first, 10, 64 * MIB);
    AUTO_LEAKS faster = leaks_of(&ledger);

    assert_int_equal(steady.count + faster.count, 2);
    assert_int_equal(steady.items[0].stack, kept);
    assert_int_equal(steady.items[0].bytes_per_step, MIB);
    assert_int_equal(faster.items[0].bytes_per_step, 64 * MIB);
}

TEST(scalars_kept_each_step_are_no_leak_and_neither_is_anything_after_a_loss)
{
    AUTO_LEDGER ledger;

    ledger_init(&ledger);
    uint32_t first = line(&ledger, 1);
    line(&ledger, 2);
    leak(&ledger, first, 100, 512);
    AUTO_LEAKS small = leaks_of(&ledger);
    leak(&ledger, first, 100, MIB);
    AUTO_LEAKS large = leaks_of(&ledger);
    apply(&ledger, (struct record){RECORD_LOSS, .loss.events = 1});
    AUTO_LEAKS unsure = leaks_of(&ledger);

    assert_int_equal(small.count, 0);
    assert_int_equal(large.count, 1);
    assert_int_equal(unsure.count, 0);
}

TEST(a_full_cache_of_varying_sizes_is_no_leak_at_any_later_step)
{
    const uint64_t slots = 96; /* filled four at a step */
    uint64_t seed = 0;
    AUTO_LEDGER ledger;

    ledger_init(&ledger);
    uint32_t batch = line(&ledger, 1), cached = line(&ledger, 2);
    for (uint64_t at = 0; at < 20 * slots; at++) {
        if (at % 4 == 0)
            borrow(&ledger, batch, MIB);
        allocate(&ledger, cached, 2 + at, (1 + random_below(&seed, 16)) * MIB);
        if (at >= slots)
            give_back(&ledger, 2 + at - slots);
        AUTO_LEAKS leaks = leaks_of(&ledger);
        if (at == slots || at >= 2 * slots)
            assert_int_equal(leaks.count, at == slots);
    }
}

TEST(a_leak_in_training_is_remembered_through_a_validation_pass)
{
    AUTO_LEDGER ledger;

    ledger_init(&ledger);
    uint32_t batch = line(&ledger, 1), backward = add_stack(&ledger, 2, "pytorch", FLAG_BACKWARD);
    uint32_t kept = line(&ledger, 3), inputs = line(&ledger, 4), outputs = line(&ledger, 5);
    for (int step = 0; step < 100; step++) {
        bool is_training = step < 40 || step >= 90;
        borrow(&ledger, is_training ? batch : inputs, MIB);
        borrow(&ledger, is_training ? backward : outputs, MIB);
        if (is_training)
            allocate(&ledger, kept, 2 + ledger.process.now_ns, 4 * MIB);
        AUTO_LEAKS leaks = leaks_of(&ledger);
        if (step >= 10) {
            assert_int_equal(leaks.count, 1);
            assert_int_equal(leaks.items[0].bytes_per_step, 4 * MIB);
        }
    }
    assert_true(steps_of(&ledger) > 90);
}

TEST(steps_that_the_job_marks_replace_the_guess)
{
    AUTO_LEDGER ledger;

    ledger_init(&ledger);
    uint32_t first = line(&ledger, 1);
    line(&ledger, 2);
    for (int step = 0; step < 10; step++) {
        leak(&ledger, first, 4, MIB);
        apply(&ledger, (struct record){RECORD_STEP});
    }
    AUTO_LEAKS leaks = leaks_of(&ledger);

    assert_int_equal(steps_of(&ledger), 10);
    assert_int_equal(leaks.count, 1);
    assert_int_equal(leaks.items[0].bytes_per_step, 4 * MIB);
}

static void begin_region(struct ledger *ledger, uint64_t id, const char *name)
{
    ledger_apply(ledger, &(struct record){RECORD_REGION_BEGIN, .region.id = id},
                 (struct payload){name, (uint32_t)strlen(name)});
}

TEST(overlapping_regions_each_keep_their_own_peak)
{
    AUTO_LEDGER ledger;

    ledger_init(&ledger);
    uint32_t stack = line(&ledger, 1);
    borrow(&ledger, stack, 900 * MIB);
    allocate(&ledger, stack, 2, 10 * MIB);
    begin_region(&ledger, 1, "first");
    borrow(&ledger, stack, 50 * MIB);
    begin_region(&ledger, 2, "second");
    allocate(&ledger, stack, 3, 5 * MIB);
    apply(&ledger, (struct record){RECORD_REGION_END, .region.id = 1});
    borrow(&ledger, stack, 20 * MIB);
    give_back(&ledger, 2);
    apply(&ledger, (struct record){RECORD_REGION_END, .region.id = 2});

    const struct region_total *totals = ledger.regions.totals.items;
    assert_int_equal(ledger.regions.totals.count, 2);
    assert_int_equal(totals[0].peak_bytes, 60 * MIB);
    assert_int_equal(totals[0].net_bytes, 5 * MIB);
    assert_int_equal(totals[1].peak_bytes, 35 * MIB);
    assert_int_equal(totals[1].rise_bytes, 25 * MIB);
    assert_int_equal(totals[1].net_bytes, 0 - 5 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loops_over_layers_and_parameters_are_not_steps),
        cmocka_unit_test(a_line_that_allocates_twice_is_not_a_loop),
        cmocka_unit_test(a_leaks_rate_is_its_recent_one_once_it_has_sped_up),
        cmocka_unit_test(scalars_kept_each_step_are_no_leak_and_neither_is_anything_after_a_loss),
        cmocka_unit_test(a_full_cache_of_varying_sizes_is_no_leak_at_any_later_step),
        cmocka_unit_test(a_leak_in_training_is_remembered_through_a_validation_pass),
        cmocka_unit_test(steps_that_the_job_marks_replace_the_guess),
        cmocka_unit_test(overlapping_regions_each_keep_their_own_peak),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
