/* varint.h: numbers in seven bits a byte, least significant first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/vector.h"

#define VARINT_MAX_BYTES 10

/* The top bit of each byte of a word: more follows. */
#define VARINT_MARKS UINT64_C(0x8080808080808080)

/* Needs room for VARINT_MAX_BYTES. Returns the byte after the number. */
static inline __attribute__((always_inline)) char *varint_write(char *out, uint64_t value)
{
    if (value < 0x80) {
        *out = (char)value;
        return out + 1;
    }
    if (value >> 56 == 0) { /* as addresses are: spread it over one word, with no loop */
        unsigned size = (70 - (unsigned)__builtin_clzll(value)) / 7;
        uint64_t word = (value & 0xfffffff) | value >> 28 << 32;

        word = (word & 0x00003fff00003fff) | (word & 0x0fffc0000fffc000) << 2;
        word = (word & 0x007f007f007f007f) | (word & 0x3f803f803f803f80) << 1;
        word |= VARINT_MARKS >> (72 - 8 * size);
        memcpy(out, &word, sizeof word);
        return out + size;
    }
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

static inline __attribute__((always_inline)) uint64_t varint_read(struct cursor *cursor)
{
    uint64_t value = 0, word = VARINT_MARKS;

    if (cursor_left(cursor) >= sizeof word)
        memcpy(&word, cursor->at, sizeof word);
    if (!(word & 0x80)) {
        cursor->at++;
        return word & 0x7f;
    }
    uint64_t ends = ~word & VARINT_MARKS;
    if (ends) {
        cursor->at += __builtin_ctzll(ends) / 8 + 1;
        word &= ends ^ (ends - 1);
        word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
        word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
        return (word & 0xfffffff) | word >> 32 << 28;
    }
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
