/* For daemon threads that stay in C and allocate, as those inside a long PyTorch op do. */
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

struct device {
    int8_t type, index;
};

/* How libc10 reports a shared tensor. With cudaMalloc, the threads' time would go to the driver. */
void report_usage(void *address, int64_t change, size_t allocated, size_t reserved,
                  struct device device) __asm__("_ZN3c1027reportMemoryUsageToProfiler"
                                                "EPvlmmNS_6DeviceE");

static const struct device cpu = {0, -1};
static atomic_long started, rounds;

void churn(int threads)
{
    char kept[512], passing[512];

    report_usage(kept, sizeof kept, 0, sizeof kept, cpu);
    for (started++; started < threads;)
        usleep(100);
    for (;; rounds++) {
        report_usage(passing, sizeof passing, 0, sizeof passing, cpu);
        report_usage(passing, -(int64_t)sizeof passing, 0, 0, cpu);
    }
}

void await_churn(void)
{
    for (long until = rounds + 2000; rounds < until;)
        usleep(100);
}
