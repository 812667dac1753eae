/* fuzz.h: what the fuzz targets share. They run from the repository's root. A target's first inputs
 * are the files in tests/fuzz/seeds/NAME, or made by fuzz_prepare(), which keeps them in step with
 * the formats. tests/fuzz/NAME.dict may list its keywords. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "analysis/job.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A target may define this. It runs once, before any input. */
void fuzz_prepare(void);

/* Adds an input to the corpus that FUZZ_CORPUS names, if it does. */
void fuzz_seed(const void *data, size_t size);

/* Empties this process's own folder, and gives its path. */
char *fuzz_fresh_folder(void);

/* Writes a file there. The caller frees its path. */
char *fuzz_file(const char *name, const void *data, size_t size);

/* Makes the text and JSON reports, and checks that they are what they claim to be. */
void fuzz_reports(const struct job *job);

/* Stops as a crash would, so that libFuzzer keeps the input. */
#define FUZZ_CHECK(condition) \
    ((condition) ? (void)0    \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))
