/* gpumemprof.h: marks regions and steps in a C or C++ program.
 *
 * There is nothing to link (before glibc 2.34, add -ldl). Under gpumemprof-run or LD_PRELOAD the
 * marks go into the recording; otherwise they do nothing. Any thread may call these. */
#ifndef GPUMEMPROF_H
#define GPUMEMPROF_H

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#define GPUMEMPROF_LIBRARY "libgpumemprof.so"

/* Not for callers: copies the library's function `name` into `function`, if it is loaded. */
static inline int gpumemprof_find_(const char *name, void **found, void *function)
{
    void *address = __atomic_load_n(found, __ATOMIC_RELAXED);

    if (!address) {
        address = dlsym((void *)0, name); /* RTLD_DEFAULT, which needs _GNU_SOURCE */
        __atomic_store_n(found, address, __ATOMIC_RELAXED);
    }
    memcpy(function, &address, sizeof address);
    return !!address;
}

/* Begins a region, which gets its own exact peak. Regions may nest or overlap, and count the whole
 * process. Returns what gpumemprof_region_end() takes. */
static inline uint64_t gpumemprof_region_begin(const char *name)
{
    static void *found;
    uint64_t (*begin)(const char *, int);

    return gpumemprof_find_("gpumemprof_v1_region_begin", &found, (void *)&begin) ? begin(name, 0)
                                                                                  : 0;
}

static inline void gpumemprof_region_end(uint64_t region)
{
    static void *found;
    void (*end)(uint64_t);

    if (region && gpumemprof_find_("gpumemprof_v1_region_end", &found, (void *)&end))
        end(region);
}

/* Call at the end of each step of the loop. After the first call, steps are no longer guessed. */
static inline void gpumemprof_step(void)
{
    static void *found;
    void (*step)(void);

    if (gpumemprof_find_("gpumemprof_v1_step", &found, (void *)&step))
        step();
}

/* Starts recording a program that was not run under the profiler: calls to the CUDA or HIP runtime
 * from the libraries loaded so far. `library` is the path of libgpumemprof.so, or NULL to search
 * for it. Returns 1 if the process is now being recorded, else 0. */
static inline int gpumemprof_attach(const char *library)
{
    static void *found;
    int (*attach)(void);

    if (!gpumemprof_find_("gpumemprof_v1_attach", &found, (void *)&attach) &&
        !dlopen(library ? library : GPUMEMPROF_LIBRARY, RTLD_NOW | RTLD_GLOBAL))
        return 0;
    return gpumemprof_find_("gpumemprof_v1_attach", &found, (void *)&attach) && attach() != 0;
}

#endif
