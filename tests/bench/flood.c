/* flood.c: plays PyTorch's caching allocator with nothing else to do, so that the profiler is all
 * that takes time. Usage: flood THREADS STEPS BLOCKS STACKS
 *
 * In each step, each thread allocates BLOCKS from STACKS distinct stacks on a GPU of its own, then
 * frees them. It prints the seconds that took, and waits for its stdin to end.
 * With -DLIBC10 this is the library whose function the profiler hooks. */
#include <alloca.h>
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "hooks/table.h"
#include "internal/clock.h"

#define MOST_THREADS 8
#define FAN 16
#define SLOT_BYTES 4096

struct device {
    int8_t type, index;
};

struct allocator {
    struct device device;
    char *segment;
    size_t allocated_bytes;
    long block;
};

void report(void *address, int64_t change, size_t allocated, size_t reserved,
            struct device device) __asm__(PYTORCH_MEMORY_USAGE);

#ifdef LIBC10
void report(void *address, int64_t change, size_t allocated, size_t reserved, struct device device)
{
    (void)address, (void)change, (void)allocated, (void)reserved, (void)device;
}
#else
static long steps, blocks, stacks;

static inline __attribute__((always_inline)) void change(struct allocator *allocator, int64_t sign)
{
    int64_t bytes = sign * 512 * (1 + allocator->block * 7 % 8);

    allocator->allocated_bytes += (size_t)bytes;
    report(allocator->segment + allocator->block * SLOT_BYTES, bytes, allocator->allocated_bytes, 0,
           allocator->device);
}

typedef void level(struct allocator *allocator, long digits);
static level *const levels[FAN];

/* The digits of a number choose the chain of callers, so each number is another stack. */
#define EACH_LEVEL(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define AS_LEVEL(digit)                                                                        \
    static void level##digit(struct allocator *allocator, long digits)                         \
    {                                                                                          \
        if (digits)                                                                            \
            levels[digits % FAN](allocator, digits / FAN);                                     \
        else                                                                                   \
            change(allocator, 1);                                                              \
        __asm__ volatile("" : : "r"(digit)); /* no tail call, and no merging with its twins */ \
    }
#define AS_POINTER(digit) level##digit,
EACH_LEVEL(AS_LEVEL)
static level *const levels[FAN] = {EACH_LEVEL(AS_POINTER)};

/* As a real model's do, the stacks also differ in depth. */
static __attribute__((noinline)) void allocate(struct allocator *allocator, long stack)
{
    void *padding = alloca(16 * (size_t)(1 + stack % 8192));

    __asm__ volatile("" : : "r"(padding) : "memory");
    levels[stack % FAN](allocator, stack / FAN);
    __asm__ volatile("");
}

static void *run(void *argument)
{
    struct allocator *allocator = argument;

    for (long step = 0; step < steps; step++) {
        for (allocator->block = 0; allocator->block < blocks; allocator->block++)
            allocate(allocator, allocator->block % stacks);
        for (allocator->block = 0; allocator->block < blocks; allocator->block++)
            change(allocator, -1);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static struct {
        _Alignas(128) struct allocator allocator;
        pthread_t thread;
    } threads[MOST_THREADS];
    long count = argc == 5 ? strtol(argv[1], NULL, 10) : 0;

    if (count < 1 || count > MOST_THREADS)
        return EXIT_FAILURE;
    steps = strtol(argv[2], NULL, 10);
    blocks = strtol(argv[3], NULL, 10);
    stacks = strtol(argv[4], NULL, 10);
    for (int at = 0; at < count; at++) {
        threads[at].allocator.device = (struct device){1, (int8_t)at};
        if (cudaSetDevice(at) ||
            cudaMalloc((void **)&threads[at].allocator.segment, (size_t)blocks * SLOT_BYTES))
            return EXIT_FAILURE;
    }

    uint64_t began_ns = clock_now_ns();
    for (int at = 0; at < count; at++)
        pthread_create(&threads[at].thread, NULL, run, &threads[at].allocator);
    for (int at = 0; at < count; at++)
        pthread_join(threads[at].thread, NULL);
    printf("%f\n", (double)(clock_now_ns() - began_ns) / SECOND_NS);
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
#endif
