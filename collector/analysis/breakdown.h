/* breakdown.h: a card's capacity, with every byte in exactly one row. */
#pragma once

#include "ledger/ledger.h"

enum row_kind {
    ROW_TENSORS,
    ROW_CACHE,
    ROW_LIBRARY,
    ROW_OTHER_PROCESSES,
    ROW_UNATTRIBUTED,
    ROW_FREE,
};

struct breakdown_row {
    enum row_kind kind;
    uint64_t bytes;            /* may be UNKNOWN; then they are in another row */
    const struct owner *owner; /* the card's, for the first three kinds */
};

struct breakdown {
    VECTOR_OF(struct breakdown_row) rows;
    uint64_t excess_bytes; /* by which the rows exceed the capacity: managed memory off the card */
};

/* The caller frees `rows`. */
struct breakdown breakdown_of(const struct ledger *ledger, const struct card *card);

const char *row_kind_name(enum row_kind kind);
