/* Copies and fills. Addresses are unified and streams are idle, so direction and stream are moot.
 */
#include "runtime.h"

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind direction)
{
    REQUIRE(direction <= cudaMemcpyDefault);
    return BOUND(cuMemcpy((uintptr_t)to, (uintptr_t)from, bytes));
}
SIMGPU_ALIAS(cudaMemcpy_ptds, cudaMemcpy);

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind direction,
                            cudaStream_t stream)
{
    (void)stream;
    return cudaMemcpy(to, from, bytes, direction);
}
SIMGPU_ALIAS(cudaMemcpyAsync_ptsz, cudaMemcpyAsync);

cudaError_t cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t bytes)
{
    (void)to_device, (void)from_device;
    return cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice);
}

cudaError_t cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device,
                                size_t bytes, cudaStream_t stream)
{
    (void)stream;
    return cudaMemcpyPeer(to, to_device, from, from_device, bytes);
}

cudaError_t cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                         size_t width_bytes, size_t height, enum cudaMemcpyKind direction)
{
    REQUIRE(width_bytes <= to_pitch && width_bytes <= from_pitch);
    if (!width_bytes || height > SIMGPU_SMALL_BYTES / width_bytes)
        return runtime_result(runtime_bind());
    for (size_t row = 0; row < height; row++)
        TRY(cudaMemcpy((char *)to + row * to_pitch, (const char *)from + row * from_pitch,
                       width_bytes, direction));
    return cudaSuccess;
}
SIMGPU_ALIAS(cudaMemcpy2D_ptds, cudaMemcpy2D);

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width_bytes, size_t height, enum cudaMemcpyKind direction,
                              cudaStream_t stream)
{
    (void)stream;
    return cudaMemcpy2D(to, to_pitch, from, from_pitch, width_bytes, height, direction);
}
SIMGPU_ALIAS(cudaMemcpy2DAsync_ptsz, cudaMemcpy2DAsync);

cudaError_t cudaMemset(void *to, int value, size_t bytes)
{
    return BOUND(cuMemsetD8_v2((uintptr_t)to, (unsigned char)value, bytes));
}
SIMGPU_ALIAS(cudaMemset_ptds, cudaMemset);

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream)
{
    (void)stream;
    return cudaMemset(to, value, bytes);
}
SIMGPU_ALIAS(cudaMemsetAsync_ptsz, cudaMemsetAsync);
