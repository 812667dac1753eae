/* prometheus.h: keeps a file of metrics current, in a folder that node_exporter reads. Each
 * collector has its own. Does nothing unless GPUMEMPROF_PROMETHEUS names that folder. */
#pragma once

#include "daemon/tracked.h"

/* Call while the current folder is still the job's. The rest are for the bookkeeper only. */
void prometheus_begin(void);

/* Call often: it writes once a second. */
void prometheus_update(const struct collector *collector);

/* A job may die between two scrapes, so its peaks and OOMs stay in the file. */
void prometheus_keep_ending(const struct tracked *tracked);

/* Writes the file a last time. */
void prometheus_end(const struct collector *collector);
