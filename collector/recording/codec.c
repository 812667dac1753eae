#include "recording/codec.h"

#define HAS_PAYLOAD 0x80 /* in the kind's byte */

/* A record's fields, in the order of the bits that say which are not zero. */
enum field {
    FIELD_FLAGS,
    FIELD_DEVICE,
    FIELD_STACK,
    FIELD_WORDS,
    FIELD_TOTAL = FIELD_WORDS + 2,
    FIELD_COUNT = FIELD_WORDS + RECORD_WORDS
};

/* The framework's running total is stored as its distance from this, which is nearly always 0. */
static uint64_t *predict_total(struct prediction *last, const struct record *record)
{
    if ((record->kind != RECORD_ALLOC && record->kind != RECORD_FREE) ||
        !(record->flags & FLAG_HAS_TOTAL))
        return NULL;
    uint64_t *total = &last->totals[record->device % PREDICTED_DEVICES];
    *total +=
        record->kind == RECORD_ALLOC ? record->block.size_bytes : 0 - record->block.size_bytes;
    return total;
}

/* Returns the byte after it. */
static inline __attribute__((always_inline)) char *put_field(char *out, unsigned *present,
                                                             enum field field, uint64_t value)
{
    if (!value)
        return out;
    *present |= 1U << field;
    return varint_write(out, value);
}

void encoder_add(struct encoder *encoder, const struct record *record, struct payload payload)
{
    uint64_t *total = predict_total(&encoder->last, record), time = record->time_ns / TIME_UNIT_NS;
    uint64_t third_word = total ? zigzag(record->block.total_bytes - *total) : record->words[2];
    byte_vector *out = &encoder->fields;
    unsigned present = 0;

    varint_append(&encoder->times, zigzag(time - encoder->last.time));
    encoder->last.time = time;
    if (total)
        *total = record->block.total_bytes;

    VECTOR_RESERVE(out, out->count + 2 + (FIELD_COUNT + 1) * VARINT_MAX_BYTES + payload.size);
    char *head = out->items + out->count;
    char *end = put_field(head + 2, &present, FIELD_FLAGS, record->flags);
    end = put_field(end, &present, FIELD_DEVICE, record->device);
    end = put_field(end, &present, FIELD_STACK, record->stack);
#pragma GCC unroll 5
    for (unsigned i = 0; i < RECORD_WORDS; i++)
        end = put_field(end, &present, FIELD_WORDS + i,
                        FIELD_WORDS + i == FIELD_TOTAL ? third_word : record->words[i]);
    head[0] = (char)(record->kind | (payload.size ? HAS_PAYLOAD : 0));
    head[1] = (char)present;
    if (payload.size) {
        end = mempcpy(varint_write(end, payload.size), payload.data, payload.size);
        *end++ = 0;
    }
    out->count = (size_t)(end - out->items);
}

void encoder_finish(struct encoder *encoder, byte_vector *chunk)
{
    chunk->count = 0;
    varint_append(chunk, encoder->times.count);
    VECTOR_APPEND(chunk, encoder->times.items, encoder->times.count);
    VECTOR_APPEND(chunk, encoder->fields.items, encoder->fields.count);
    encoder->times.count = encoder->fields.count = 0;
    encoder->last = (struct prediction){0};
}

void encoder_free(struct encoder *encoder)
{
    VECTOR_FREE(&encoder->times);
    VECTOR_FREE(&encoder->fields);
}

static struct payload read_payload(struct cursor *in)
{
    uint64_t size = varint_read(in);

    if (size > RECORD_MAX_PAYLOAD || size >= cursor_left(in) || in->at[size] != 0) {
        in->failed = true;
        return NO_PAYLOAD;
    }
    in->at += size + 1;
    return (struct payload){in->at - size - 1, (uint32_t)size};
}

void decoder_start(struct decoder *decoder, const char *chunk, size_t size)
{
    struct cursor in = {chunk, chunk + size, false};
    uint64_t times_size = varint_read(&in);

    if (in.failed || times_size > cursor_left(&in))
        *decoder = (struct decoder){.fields.failed = true};
    else
        *decoder = (struct decoder){{in.at, in.at + times_size}, {in.at + times_size, in.end}};
}

bool decoder_next(struct decoder *decoder, struct record *record, struct payload *payload)
{
    struct cursor in = decoder->fields;
    uint64_t fields[FIELD_COUNT] = {0};

    if (in.failed || cursor_left(&in) < 2) {
        decoder->fields.failed |= cursor_left(&in) != 0;
        return false;
    }
    uint8_t kind = (uint8_t)*in.at++, present = (uint8_t)*in.at++;
#pragma GCC unroll 8
    for (unsigned i = 0; i < FIELD_COUNT; i++)
        fields[i] = present & 1U << i ? varint_read(&in) : 0;
    decoder->last.time += unzigzag(varint_read(&decoder->times));

    record->kind = kind & ~HAS_PAYLOAD;
    record->flags = (uint8_t)fields[FIELD_FLAGS];
    record->device = (uint16_t)fields[FIELD_DEVICE];
    record->stack = (uint32_t)fields[FIELD_STACK];
    record->time_ns = decoder->last.time * TIME_UNIT_NS;
#pragma GCC unroll 5
    for (unsigned i = 0; i < RECORD_WORDS; i++)
        record->words[i] = fields[FIELD_WORDS + i];
    uint64_t *total = predict_total(&decoder->last, record);
    if (total)
        record->block.total_bytes = *total += unzigzag(fields[FIELD_TOTAL]);

    *payload = kind & HAS_PAYLOAD ? read_payload(&in) : NO_PAYLOAD;
    in.failed |= decoder->times.failed;
    decoder->fields = in;
    return !in.failed;
}
