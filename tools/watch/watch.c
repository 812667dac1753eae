#include "watch/watch.h"

#define PROGRESS_NS (5 * SECOND_NS)

static uint64_t wall_offset_ns, next_progress_ns;

static void take_row(void *context, const struct event_row *row)
{
    struct watch *watch = context;

    trace_add(&watch->trace, row);
    if (watch->on_row)
        watch->on_row(watch, row);
}

uint64_t watch_wall_ns(uint64_t monotonic_ns)
{
    return monotonic_ns + wall_offset_ns;
}

uint64_t watch_next_tick(const struct watch *watch, uint64_t wall_ns)
{
    uint64_t interval_ns = watch->meter.interval_ns;
    uint64_t elapsed_ns = ((wall_ns - watch->began_ns) / interval_ns + 1) * interval_ns;

    return watch->began_ns + (elapsed_ns < watch->duration_ns ? elapsed_ns : watch->duration_ns);
}

bool watch_time_is_up(const struct watch *watch, uint64_t wall_ns)
{
    return wall_ns - watch->began_ns >= watch->duration_ns;
}

bool watch_wait(struct watch *watch, uint64_t wall_ns)
{
    uint64_t now_ns = watch_wall_ns(clock_now_ns());

    if (watch->on_progress && watch->target->is_live && now_ns >= next_progress_ns) {
        next_progress_ns = now_ns + PROGRESS_NS;
        watch->on_progress(watch, now_ns - watch->began_ns);
    }
    bool goes_on = target_wait(watch->target, wall_ns > now_ns ? wall_ns - wall_offset_ns : 0);
    watch->was_stopped |= !goes_on && !watch->target->has_child;
    return goes_on;
}

char *watch_run(struct watch *watch)
{
    wall_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_now_ns();
    watch->began_ns = watch_wall_ns(clock_now_ns());
    next_progress_ns = watch->began_ns + PROGRESS_NS;
    watch->meter.put = take_row;
    watch->meter.context = watch;

    char *error = target_start(watch->target);
    if (error)
        return error;
    if (watch->target->folder)
        watch_recording(watch);
    else
        watch_by_sampling(watch);
    watch->trace.is_simulated |= watch->target->is_simulated;
    trace_sort(&watch->trace);
    return NULL;
}
