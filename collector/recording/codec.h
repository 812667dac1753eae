/* codec.h: packs records into a chunk. Times go in a column of their own: they are noise, and the
 * rest repeats exactly from step to step, which is what compresses. */
#pragma once

#include "internal/record.h"
#include "util/varint.h"

/* Recordings keep microseconds. The live ledger is given the same, so that a replay equals it. */
#define TIME_UNIT_NS 1000
#define PREDICTED_DEVICES 16

struct prediction {
    uint64_t time;
    uint64_t totals[PREDICTED_DEVICES];
};

/* A zeroed one is ready. */
struct encoder {
    byte_vector times, fields;
    struct prediction last;
};

void encoder_add(struct encoder *encoder, const struct record *record, struct payload payload);

/* Moves what has been added into `chunk`, replacing its contents. */
void encoder_finish(struct encoder *encoder, byte_vector *chunk);
void encoder_free(struct encoder *encoder);

typedef void record_visitor(void *context, const struct record *record, struct payload payload);

/* False if the chunk is malformed; the records before the fault have been visited. */
bool chunk_decode(const char *chunk, size_t size, record_visitor *visit, void *context);
