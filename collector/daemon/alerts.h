/* alerts.h: warnings while the job runs: a card that is nearly full, and a leak that will fill it.
 */
#pragma once

#include "daemon/tracked.h"

/* After the device's reservations have changed. Once for each crossing of a threshold. */
void alerts_check_usage(struct tracked *tracked, const struct device *device);

/* After a step has begun. */
void alerts_check_leaks(struct tracked *tracked, const struct device *device);
