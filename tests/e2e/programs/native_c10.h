/* native_c10.h: the stand-in for PyTorch's libc10, for C and C++ alike. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Sizes at which alloc_cpu does not return. */
#define SIZE_THAT_THROWS ((size_t)1 << 50)
#define SIZE_THAT_ENDS_THE_THREAD ((size_t)1 << 51)

struct device {
    int8_t type, index;
};

void *alloc_cpu(size_t size) __asm__("_ZN3c109alloc_cpuEm");
void free_cpu(void *address) __asm__("_ZN3c108free_cpuEPv");
void report_usage(
    void *address, int64_t change, size_t allocated, size_t reserved,
    struct device device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

/* Add up what has reached the library. */
extern int64_t reported_bytes, freed_blocks;
