/* driver_bfc.h: the symbols of TensorFlow's allocator, as C functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct allocator {
    int device; /* -1: pinned host memory */
    size_t region_bytes, used_bytes;
    char *region;
};

/* Releases differ in how they hold the op's name. */
union annotation {
    const char *text;
    struct {
        size_t length;
        const char *start;
    } view;
};

/* clang-format off */
union annotation *annotation(void) __asm__("_ZN3tsl8profiler27ScopedMemoryDebugAnnotation27ThreadMemoryDebugAnnotationEv");
void *allocate(struct allocator *allocator, size_t alignment, size_t size, const bool *retry_on_failure) __asm__("_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE");
void deallocate(struct allocator *allocator, void *address) __asm__("_ZN3tsl12BFCAllocator13DeallocateRawEPv");
/* clang-format on */
