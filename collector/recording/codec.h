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

struct decoder {
    struct cursor times, fields;
    struct prediction last;
};

/* Borrows the chunk, into which payloads point. */
void decoder_start(struct decoder *decoder, const char *chunk, size_t size);

/* False at the chunk's end, or at a fault: then `fields.failed` is set. */
bool decoder_next(struct decoder *decoder, struct record *record, struct payload *payload);
