/* step_window.h: a choice of steps, as a range or as a schedule like torch.profiler's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From step `first` on, cycles of `idle` steps left out and `active` kept; `repeat` of them, or
 * with 0 no end of them. A zeroed one has every step. */
struct step_window {
    bool is_set;
    uint64_t first, idle, active, repeat;
};

/* "5", "5-9", "5-", or "wait=10,warmup=5,active=3,repeat=2,skip_first=0". */
bool step_window_parse(const char *text, struct step_window *window);

static inline bool step_window_has(const struct step_window *window, uint64_t step)
{
    if (!window->is_set || step < window->first)
        return !window->is_set;
    uint64_t cycle = window->idle + window->active, at = step - window->first;
    return at % cycle >= window->idle && (!window->repeat || at / cycle < window->repeat);
}
