/* varint.h: numbers in seven bits a byte, least significant first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/vector.h"

#define VARINT_MAX_BYTES 10

/* Needs room for VARINT_MAX_BYTES. Returns the byte after the number. */
static inline char *varint_write(char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

static inline void varint_append(byte_vector *out, uint64_t value)
{
    VECTOR_RESERVE(out, out->count + VARINT_MAX_BYTES);
    out->count = (size_t)(varint_write(out->items + out->count, value) - out->items);
}

/* Reading past the end sets `failed` and gives zeros, so callers check once, afterwards. */
struct cursor {
    const char *at, *end;
    bool failed;
};

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline uint64_t varint_read(struct cursor *cursor)
{
    uint64_t value = 0;

    for (unsigned shift = 0; cursor->at < cursor->end && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)*cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}

/* Small differences of either sign become small numbers. */
static inline uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ (0 - (difference >> 63));
}

static inline uint64_t unzigzag(uint64_t value)
{
    return value >> 1 ^ (0 - (value & 1));
}
