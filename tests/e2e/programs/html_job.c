/* Jobs for the HTML report: `html_job plateaus`, or `html_job churn ALLOCATIONS`. The second
 * reports host tensors as PyTorch would, because the simulated driver is too slow for millions of
 * calls. */
#include <cuda_runtime_api.h>
#include <gpumemprof.h>
#include <stdlib.h>
#include <unistd.h>

#include "native_c10.h"

#define MIB ((size_t)1 << 20)
#define SLOTS 4096
#define SPIKES 8
#define STEP_LENGTH 500
#define NOT_INLINED __attribute__((noinline))

static void linger_in(const char *name)
{
    uint64_t region = gpumemprof_region_begin(name);

    usleep(50000);
    gpumemprof_region_end(region);
    gpumemprof_step();
}

/* Holds three different sums for a while, and then asks for too much. */
static int plateaus(void)
{
    void *weights, *batch, *scratch, *giant;

    cudaMalloc(&weights, 100 * MIB + 1); /* the weights */
    linger_in("loading");
    cudaMalloc(&batch, 300 * MIB + 20); /* the batch */
    linger_in("training");
    cudaFree(batch);
    cudaMalloc(&scratch, 7 * MIB + 300); /* the scratch */
    linger_in("saving");
    return cudaMalloc(&giant, 2048 * MIB) != cudaSuccess; /* the giant */
}

/* Each bit of `path` above the last chooses a line, so that there are 2,048 stacks. */
static NOT_INLINED int descend(void **slot, unsigned path) /* NOLINT(misc-no-recursion) */
{
    if (path == 1)
        return (*slot = alloc_cpu(1 + random() % 65536)) != NULL; /* the churn */
    if (path & 1)
        return descend(slot, path >> 1) + 1;
    return descend(slot, path >> 1) * 3;
}

/* Random sizes, stacks and lifetimes compress worst. Among them are spikes that last one event. */
static int churn(long allocations)
{
    static void *slots[SLOTS];
    long stretch = allocations / SPIKES;
    uint64_t region = 0;

    for (long at = 0; at < allocations; at++) {
        void **slot = &slots[random() % SLOTS];

        if (at % STEP_LENGTH == 0) {
            gpumemprof_region_end(region);
            gpumemprof_step();
            region = gpumemprof_region_begin("step");
        }
        free_cpu(*slot);
        descend(slot, 2048 | random() % 2048);
        if (at % stretch == stretch / 2)
            free_cpu(alloc_cpu((400 + at / stretch) * MIB)); /* the spike */
    }
    return 0;
}

int main(int argc, char **argv)
{
    return argc > 2 ? churn(strtol(argv[2], NULL, 10)) : plateaus();
}
