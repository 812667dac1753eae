/* check.h: what the C jobs share. Each runs the one scenario that its argument names. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)
#define CAPACITY (1024 * MIB) /* as the tests set it, with two devices */
#define CONTEXT (10 * MIB)

#define SAME(actual, expected) same((uint64_t)(actual), (uint64_t)(expected), #actual, __LINE__)
#define OK(call) SAME(call, 0)

static inline void same(uint64_t actual, uint64_t expected, const char *text, int line)
{
    if (actual == expected)
        return;
    fprintf(stderr, "line %d: %s is %llu, not %llu\n", line, text, (unsigned long long)actual,
            (unsigned long long)expected);
    exit(1);
}

void gpumemprof_simulated_books(int device, uint64_t out[4]);

enum column {
    LIVE,
    PEAK,
    PINNED,
    IDLE
};

static inline uint64_t books(int device, enum column column)
{
    uint64_t columns[4];
    gpumemprof_simulated_books(device, columns);
    return columns[column];
}

#define RUN_IF_NAMED(scenario)                      \
    if (argc == 2 && !strcmp(argv[1], #scenario)) { \
        scenario();                                 \
        return 0;                                   \
    }
