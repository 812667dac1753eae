/* A PyTorch release whose libraries have the allocator's hook but none of autograd's. It is built
 * as each library in turn, and then, with -DPROGRAM, as the job. */
#include <cuda_runtime_api.h>
#include <stdint.h>

#define MEMORY_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

struct device {
    int8_t type, index;
};

void report_usage(void *address, int64_t change, size_t allocated, size_t reserved,
                  struct device device) __asm__(MEMORY_USAGE);
int allocate_two_tensors(void);

#if defined(PROGRAM)
int main(void)
{
    return allocate_two_tensors();
}
#elif defined(C10_CUDA)
int allocate_two_tensors(void)
{
    char *segment;

    if (cudaMalloc((void **)&segment, 4096) != cudaSuccess)
        return 1;
    report_usage(segment, 512, 512, 4096, (struct device){1, 0});
    report_usage(segment + 512, 1024, 1536, 4096, (struct device){1, 0});
    return 0;
}
#elif defined(C10)
void report_usage(void *address, int64_t change, size_t allocated, size_t reserved,
                  struct device device)
{
    (void)address, (void)change, (void)allocated, (void)reserved, (void)device;
}
#endif
