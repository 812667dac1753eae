/* saving.h: the files that the dashboard writes. */
#pragma once

#include "tui/tracker.h"

/* Makes the folder, and names a file in it that is not there yet: FOLDER/STEM_YYYYMMDD_HHMMSS.EXT.
 * Returns NULL and sets errno on failure. The caller frees it. */
char *saving_new_path(const char *folder, const char *stem, const char *extension);

#define CANNOT_SAVE \
    "Cannot write in ./%s: %s. Start gpu-profiler in a folder that you can write in."

/* The focus's events. Returns NULL, or an error that the caller frees. */
char *saving_write_events(const struct tracker *tracker, const char *path, bool as_json);

/* Adds what a profile and an export both say about a track. */
void saving_add_summary(cJSON *out, const struct tracker *tracker, const struct track *track);
