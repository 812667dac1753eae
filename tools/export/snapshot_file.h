/* snapshot_file.h: writes devices' histories as torch.cuda.memory._dump_snapshot() would. */
#pragma once

#include <stdio.h>

#include "export/snapshot_history.h"

struct snapshot {
    const struct ledger *ledger;                /* at the moment shown */
    VECTOR_OF(struct device_history) histories; /* by device */
    bool with_native, is_incomplete;
};

/* Drains the histories. */
void snapshot_write(FILE *out, struct snapshot *snapshot);
