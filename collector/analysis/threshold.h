/* threshold.h: alerts that come once for each crossing, however much usage wavers. */
#pragma once

#include <stdbool.h>

/* Usage must fall this many points below a threshold before crossing it counts again. */
#define REARM_PERCENT 5

/* Whether `percent` is a new crossing. `is_over` is the caller's to keep, and starts false. */
static inline bool threshold_is_crossed(bool *is_over, double percent, double threshold)
{
    bool is_new = percent >= threshold && !*is_over;

    *is_over = is_new || (*is_over && percent + REARM_PERCENT >= threshold);
    return is_new;
}
