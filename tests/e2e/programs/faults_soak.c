/* Allocates and frees at random, on the GPU and as CPU tensors. For each line on stdin it makes
 * that many events, then prints the driver's books and its own counts. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "native_c10.h"

#define SLOTS 2048

/* A simulated driver call is slow enough that, alone, it would never make the collector fall
 * behind. */
#define TENSORS_PER_CALL 16

void gpumemprof_simulated_books(int device, uint64_t out[4]);

static struct layer {
    void *blocks[SLOTS];
    size_t sizes[SLOTS], allocations, frees, live_bytes, peak_bytes;
} gpu, cpu;

/* Each path is a stack of its own. */
static __attribute__((noinline)) void *take(struct layer *layer, size_t size, unsigned path)
{
    void *block = NULL;

    if (path > 1 && path % 2) {
        block = take(layer, size, path / 2);
        __asm__ volatile("/* odd */");
    } else if (path > 1) {
        block = take(layer, size, path / 2);
        __asm__ volatile("/* even */");
    } else if (layer == &cpu) {
        block = alloc_cpu(size);
    } else if (cudaMalloc(&block, size) != cudaSuccess) {
        abort();
    }
    return block;
}

static void toggle(struct layer *layer, size_t slot)
{
    if (layer->blocks[slot]) {
        layer == &cpu ? free_cpu(layer->blocks[slot]) : (void)cudaFree(layer->blocks[slot]);
        layer->blocks[slot] = NULL;
        layer->live_bytes -= layer->sizes[slot];
        layer->frees++;
        return;
    }
    layer->sizes[slot] = 1 + (size_t)random() % 16384;
    layer->blocks[slot] = take(layer, layer->sizes[slot], 1 + slot % 12);
    layer->live_bytes += layer->sizes[slot];
    layer->peak_bytes =
        layer->live_bytes > layer->peak_bytes ? layer->live_bytes : layer->peak_bytes;
    layer->allocations++;
}

int main(void)
{
    uint64_t books[4];

    srandom((unsigned)strtoul(getenv("RANK") ?: "0", NULL, 10) + 1);
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        for (long events = strtol(line, NULL, 10); events > 0; events--)
            toggle(random() % TENSORS_PER_CALL ? &cpu : &gpu, (size_t)random() % SLOTS);
        gpumemprof_simulated_books(0, books);
        printf("{\"pid\": %d, \"cuda:0\": [%zu, %zu, %zu, %zu], \"cpu\": [%zu, %zu, %zu, %zu]}\n",
               getpid(), gpu.allocations, gpu.frees, (size_t)books[0], (size_t)books[1],
               cpu.allocations, cpu.frees, cpu.live_bytes, cpu.peak_bytes);
        fflush(stdout);
    }
    return 0;
}
