#include "native_c10.h"

#include <pthread.h>
#include <stdlib.h>

int64_t reported_bytes, freed_blocks;

void *alloc_cpu(size_t size)
{
    if (size == SIZE_THAT_THROWS)
        throw 42;
    if (size == SIZE_THAT_ENDS_THE_THREAD)
        pthread_exit(nullptr);
    return malloc(size);
}

void free_cpu(void *address)
{
    freed_blocks++;
    free(address);
}

void report_usage(void *, int64_t change, size_t, size_t, device)
{
    reported_bytes += change;
}
