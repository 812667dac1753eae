/* reader.h: rebuilds a ledger from a recording. A cut or damaged file reads up to the damage. */
#pragma once

#include "ledger/ledger.h"
#include "util/files.h"

enum read_status {
    READ_WHOLE,
    READ_DAMAGED, /* the ledger is true up to some point */
    READ_FAILED,  /* the ledger is empty */
};

enum read_mode {
    READ_FROM_LAST_CHECKPOINT,
    READ_EVERY_EVENT, /* uses a checkpoint only where events are missing before it */
};

/* `segments` are one recording's files, oldest first. Always initialises `ledger`, which the caller
 * frees. Unless whole, *problem is a sentence that the caller frees; else NULL. */
enum read_status recording_read(const name_list *segments, enum read_mode mode,
                                struct ledger *ledger, char **problem);

/* The same for one file. */
enum read_status segment_read(const char *path, struct ledger *ledger, char **problem);
