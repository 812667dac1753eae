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

void encoder_add(struct encoder *encoder, const struct record *record, struct payload payload)
{
    uint64_t fields[FIELD_COUNT] = {record->flags, record->device, record->stack};
    uint64_t *total = predict_total(&encoder->last, record), time = record->time_ns / TIME_UNIT_NS;
    byte_vector *out = &encoder->fields;

    varint_append(&encoder->times, zigzag(time - encoder->last.time));
    encoder->last.time = time;
    memcpy(fields + FIELD_WORDS, record->words, sizeof record->words);
    if (total) {
        fields[FIELD_TOTAL] = zigzag(record->block.total_bytes - *total);
        *total = record->block.total_bytes;
    }

    VECTOR_RESERVE(out, out->count + 2 + (FIELD_COUNT + 1) * VARINT_MAX_BYTES + payload.size);
    char *head = out->items + out->count, *end = head + 2;
    unsigned present = 0;
    for (unsigned i = 0; i < FIELD_COUNT; i++) {
        if (fields[i]) {
            present |= 1U << i;
            end = varint_write(end, fields[i]);
        }
    }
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

bool chunk_decode(const char *chunk, size_t size, record_visitor *visit, void *context)
{
    struct cursor in = {chunk, chunk + size, false};
    struct prediction last = {0};
    uint64_t times_size = varint_read(&in);

    if (in.failed || times_size > cursor_left(&in))
        return false;
    struct cursor times = {in.at, in.at + times_size, false};
    for (in.at += times_size; cursor_left(&in) >= 2;) {
        uint8_t kind = (uint8_t)*in.at++, present = (uint8_t)*in.at++;
        uint64_t fields[FIELD_COUNT];

        for (unsigned i = 0; i < FIELD_COUNT; i++)
            fields[i] = present & 1U << i ? varint_read(&in) : 0;
        last.time += unzigzag(varint_read(&times));

        struct record record = {.kind = kind & ~HAS_PAYLOAD,
                                .flags = (uint8_t)fields[FIELD_FLAGS],
                                .device = (uint16_t)fields[FIELD_DEVICE],
                                .stack = (uint32_t)fields[FIELD_STACK],
                                .time_ns = last.time * TIME_UNIT_NS};
        memcpy(record.words, fields + FIELD_WORDS, sizeof record.words);
        uint64_t *total = predict_total(&last, &record);
        if (total)
            record.block.total_bytes = *total += unzigzag(fields[FIELD_TOTAL]);

        struct payload payload = kind & HAS_PAYLOAD ? read_payload(&in) : NO_PAYLOAD;
        if (in.failed || times.failed)
            return false;
        visit(context, &record, payload);
    }
    return cursor_left(&in) == 0;
}
