/* For daemon threads that stay in C and allocate, as those inside a long PyTorch op do. */
#include <cuda_runtime_api.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

static atomic_long rounds;

void churn(void)
{
    for (void *address;; rounds++) {
        if (cudaMalloc(&address, 512) != cudaSuccess || cudaFree(address) != cudaSuccess)
            abort();
        sched_yield();
    }
}

void await_churn(void)
{
    for (long until = rounds + 20; rounds < until;)
        sched_yield();
}
