/* job.h: what the CUDA programs share. The tests find a line by its comment in angle brackets. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define EXIT_BROKEN 70

/* A hung job must give the card back before the next test starts. */
#define MOST_SECONDS 45

#define CHECK(call)                                                                    \
    do {                                                                               \
        int status = (call);                                                           \
        if (status) {                                                                  \
            fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, status); \
            exit(EXIT_BROKEN);                                                         \
        }                                                                              \
    } while (0)

#define RUN_IF_NAMED(scenario)                        \
    if (argc == 2 && strcmp(argv[1], #scenario) == 0) \
    return alarm(MOST_SECONDS), scenario()
