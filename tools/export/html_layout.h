/* html_layout.h: where a device's blocks lay in its segments at one moment. */
#pragma once

#include "ledger/ledger.h"
#include "util/json.h"

struct layout {
    bool is_taken;
    struct segment_map map;
    VECTOR_OF(struct block) blocks; /* by address; none if there were too many to draw */
};

void layout_take(struct layout *layout, const struct ledger *ledger, const struct device *device);
void layout_free(struct layout *layout);

/* Adds "segments", with at most `most` of them and about ten times as many blocks. Beyond that, or
 * with no blocks, a segment has the ledger's rough picture of it. */
void layout_add(cJSON *parent, const struct layout *layout, size_t most);
