/* A template's inlined member, and a member that stays a function. */
#include <cuda_runtime_api.h>

namespace model
{
template <typename T> struct buffer {
    void *block;

    __attribute__((always_inline)) int grow(int count)
    {
        return cudaMalloc(&block, count * sizeof(T)) != cudaSuccess; /* the allocation */
    }
};

struct layer {
    buffer<float> weights;

    __attribute__((noinline)) int build(int count)
    {
        return 2 * weights.grow(count); /* the inner call */
    }
};
} // namespace model

int main(int argc, char **)
{
    return 3 * model::layer().build(250 * argc); /* the outer call */
}
