/* simgpu.h: what the simulated driver exports beyond CUDA's names. Any thread may call these. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define SIMGPU_MAX_CARDS 16
#define SIMGPU_MAX_PROCESSES 256
#define SIMGPU_NAME "Simulated GPU"
#define SIMGPU_CUDA_VERSION 13020
#define SIMGPU_SMALL_BYTES (64 << 10) /* larger copies and fills are skipped */

/* What every kernel claims to need, and how many of its blocks fit a multiprocessor. */
#define SIMGPU_KERNEL_THREADS 1024
#define SIMGPU_KERNEL_REGISTERS 32
#define SIMGPU_KERNEL_BLOCKS 2

/* Returns 1. Its presence marks a run as simulated. */
int gpumemprof_simulated(void);

/* This process's bytes, as requested: live on the visible `device`, their peak, pinned on the
 * host, and idle in the device's pools. A device that doesn't exist has zeros. */
void gpumemprof_simulated_books(int device, uint64_t out[4]);

/* The rest serves the simulator's other libraries. */

struct simgpu_card {
    char uuid[41]; /* "GPU-..." */
    unsigned pci_bus;
    uint64_t capacity_bytes;
    uint64_t used_bytes;
    unsigned process_count;
    struct simgpu_process {
        unsigned pid;
        uint64_t bytes;
    } processes[SIMGPU_MAX_PROCESSES];
};

/* Counts the machine's cards, visible or not; 0 if the settings are bad. */
int gpumemprof_simulated_card_count(void);

/* Describes a card as it is now, without making this process one of its users. */
void gpumemprof_simulated_card(int card, struct simgpu_card *out);

/* cuGetProcAddress under a name that no profiler interposes. */
void *gpumemprof_simulated_lookup(const char *name, int version, uint64_t flags);

/* Set by a launch, and cleared by the next upload. It orders nothing. */
extern atomic_bool gpumemprof_simulated_launched;

/* All that a launch does. Looking first keeps threads from fighting over the cache line. */
static inline int simgpu_launch(void)
{
    if (!atomic_load_explicit(&gpumemprof_simulated_launched, memory_order_relaxed))
        atomic_store_explicit(&gpumemprof_simulated_launched, true, memory_order_relaxed);
    return 0;
}

/* Exports `name` as another name for `target`, which the same file defines. */
#define SIMGPU_ALIAS(name, target) extern __typeof__(target)(name) __attribute__((alias(#target)))

/* Defines `name` to ignore its arguments and return `status`. The caller pops arguments on every
 * ABI that we support, and the assembler name keeps a vendor's prototype from conflicting. */
#define SIMGPU_CONSTANT(name, status)         \
    int constant_##name(void) __asm__(#name); \
    int constant_##name(void)                 \
    {                                         \
        return status;                        \
    }
#define SIMGPU_SUCCEEDS(name) SIMGPU_CONSTANT(name, 0)
#define SIMGPU_LAUNCHES(name) SIMGPU_CONSTANT(name, simgpu_launch())
