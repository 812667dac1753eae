/* Calls that an optimiser folds into main(). */
#include <cuda_runtime_api.h>

static inline __attribute__((always_inline)) int inner(void **block)
{
    return cudaMalloc(block, 1000) != cudaSuccess; /* the allocation */
}

static inline __attribute__((always_inline)) int outer(void **block)
{
    return 2 * inner(block); /* the inner call */
}

int main(void)
{
    void *block;

    return 3 * outer(&block); /* the outer call */
}
