/* A libcuda.so.1 with no device, which answers every look-up. It is enough for NVIDIA's own
 * libraries to fetch their functions, and its allocations say which variant was reached. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    NO_DEVICE = 100,
    NOT_SUPPORTED = 801,
    PER_THREAD = 2,
    FUTURE = 14000,
};

const char *stand_in_reached = "";

static int grant(uint64_t *out, const char *variant)
{
    static uint64_t address;

    *out = address += UINT64_C(1) << 32;
    stand_in_reached = variant;
    return 0;
}

#define DEFINE_ALLOCATION(name)          \
    int name(uint64_t *out, size_t size) \
    {                                    \
        (void)size;                      \
        return grant(out, #name);        \
    }
/* clang-format off */
DEFINE_ALLOCATION(cuMemAlloc)
DEFINE_ALLOCATION(cuMemAlloc_v2)
DEFINE_ALLOCATION(cuMemAllocManaged)
DEFINE_ALLOCATION(cuMemAllocManaged_v9)
DEFINE_ALLOCATION(cuMemAllocAsync)
DEFINE_ALLOCATION(cuMemAllocAsync_ptsz)
DEFINE_ALLOCATION(cuMemAllocNovel)
/* clang-format on */

int cuInit(unsigned flags)
{
    (void)flags;
    return NO_DEVICE;
}

int cuDriverGetVersion(int *version)
{
    *version = 13990;
    return 0;
}

static int not_supported(void)
{
    return NOT_SUPPORTED;
}

int cuGetProcAddress(const char *name, void **out, int version, uint64_t flags);

int cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags, int *status)
{
    const struct {
        const char *name;
        void *function;
    } answers[] = {
        {"", NULL},
        {"cuMemAllocHost", NULL},
        {"cuGetProcAddress", version < 12000 ? (void *)cuGetProcAddress : cuGetProcAddress_v2},
        {"cuInit", cuInit},
        {"cuDriverGetVersion", cuDriverGetVersion},
        {"cuMemAlloc", version < 3020 ? cuMemAlloc : cuMemAlloc_v2},
        {"cuMemAllocManaged", version < FUTURE ? cuMemAllocManaged : cuMemAllocManaged_v9},
        {"cuMemAllocAsync", flags & PER_THREAD ? cuMemAllocAsync_ptsz : cuMemAllocAsync},
        {"cuMemAllocNovel", cuMemAllocNovel},
    };

    *out = not_supported;
    for (size_t at = 0; at < sizeof answers / sizeof *answers; at++)
        if (strcmp(name, answers[at].name) == 0)
            *out = answers[at].function;
    if (status)
        *status = !*out;
    return 0;
}

int cuGetProcAddress(const char *name, void **out, int version, uint64_t flags)
{
    return cuGetProcAddress_v2(name, out, version, flags, NULL);
}
