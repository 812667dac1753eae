/* cudaDeviceProp, whose layout changed between CUDA 12 and 13. One build serves both, so it goes by
 * offsets; those of the headers in use are checked. */
#include <stddef.h>
#include <string.h>

#include "runtime.h"

enum layout {
    CUDA_12,
    CUDA_13
};

/* X(field, attribute, offset in CUDA 12, offset in CUDA 13) */
#define FIELDS(X)                                                                           \
    X(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK, 296, 296)                             \
    X(regsPerBlock, MAX_REGISTERS_PER_BLOCK, 304, 304)                                      \
    X(warpSize, WARP_SIZE, 308, 308)                                                        \
    X(memPitch, MAX_PITCH, 312, 312)                                                        \
    X(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK, 320, 320)                                  \
    X(maxThreadsDim[0], MAX_BLOCK_DIM_X, 324, 324)                                          \
    X(maxThreadsDim[1], MAX_BLOCK_DIM_Y, 328, 328)                                          \
    X(maxThreadsDim[2], MAX_BLOCK_DIM_Z, 332, 332)                                          \
    X(maxGridSize[0], MAX_GRID_DIM_X, 336, 336)                                             \
    X(maxGridSize[1], MAX_GRID_DIM_Y, 340, 340)                                             \
    X(maxGridSize[2], MAX_GRID_DIM_Z, 344, 344)                                             \
    X(totalConstMem, TOTAL_CONSTANT_MEMORY, 352, 352)                                       \
    X(major, COMPUTE_CAPABILITY_MAJOR, 360, 360)                                            \
    X(minor, COMPUTE_CAPABILITY_MINOR, 364, 364)                                            \
    X(textureAlignment, TEXTURE_ALIGNMENT, 368, 368)                                        \
    X(texturePitchAlignment, TEXTURE_PITCH_ALIGNMENT, 376, 376)                             \
    X(multiProcessorCount, MULTIPROCESSOR_COUNT, 388, 384)                                  \
    X(canMapHostMemory, CAN_MAP_HOST_MEMORY, 400, 392)                                      \
    X(concurrentKernels, CONCURRENT_KERNELS, 576, 560)                                      \
    X(pciBusID, PCI_BUS_ID, 584, 568)                                                       \
    X(asyncEngineCount, ASYNC_ENGINE_COUNT, 600, 584)                                       \
    X(unifiedAddressing, UNIFIED_ADDRESSING, 604, 588)                                      \
    X(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH, 612, 592)                                    \
    X(l2CacheSize, L2_CACHE_SIZE, 616, 596)                                                 \
    X(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR, 624, 604)                \
    X(streamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED, 628, 608)                     \
    X(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 640, 624)           \
    X(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR, 648, 632)                    \
    X(managedMemory, MANAGED_MEMORY, 652, 636)                                              \
    X(concurrentManagedAccess, CONCURRENT_MANAGED_ACCESS, 676, 656)                         \
    X(canUseHostPointerForRegisteredMem, CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 684, 664) \
    X(cooperativeLaunch, COOPERATIVE_LAUNCH, 688, 668)                                      \
    X(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 696, 672)                  \
    X(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR, 712, 688)                  \
    X(reservedSharedMemPerBlock, RESERVED_SHARED_MEMORY_PER_BLOCK, 720, 696)                \
    X(hostRegisterSupported, HOST_REGISTER_SUPPORTED, 728, 704)                             \
    X(memoryPoolsSupported, MEMORY_POOLS_SUPPORTED, 744, 720)

#define SIZE_IN_12 1032
#define SIZE_IN_13 1008
#define IN_OUR_HEADERS(in_12, in_13) (CUDART_VERSION < 13000 ? (in_12) : (in_13))

#define AS_CHECK(field, attribute, in_12, in_13) \
    _Static_assert(offsetof(struct cudaDeviceProp, field) == IN_OUR_HEADERS(in_12, in_13), #field);
FIELDS(AS_CHECK) /* NOLINT(bugprone-branch-clone,misc-redundant-expression): some did not move */
_Static_assert(sizeof(struct cudaDeviceProp) == IN_OUR_HEADERS(SIZE_IN_12, SIZE_IN_13), "size");

/* A size_t field takes an int in its first half, once it is zeroed. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "little-endian");

#define AS_ROW(field, attribute, in_12, in_13) {CU_DEVICE_ATTRIBUTE_##attribute, {in_12, in_13}},
static const struct field {
    CUdevice_attribute attribute;
    unsigned short offsets[2];
} fields[] = {FIELDS(AS_ROW)};

static cudaError_t describe(struct cudaDeviceProp *out, int device, enum layout layout)
{
    size_t capacity_bytes;
    REQUIRE(out);
    TRY(STARTED(cuDeviceTotalMem_v2(&capacity_bytes, device)));

    /* The first fields have never moved. */
    memset(out, 0, layout == CUDA_12 ? SIZE_IN_12 : SIZE_IN_13);
    out->totalGlobalMem = capacity_bytes;
    driver.cuDeviceGetName(out->name, sizeof out->name, device);
    driver.cuDeviceGetUuid(&out->uuid, device);

    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        int value;
        TRY(STARTED(cuDeviceGetAttribute(&value, fields[i].attribute, device)));
        memcpy((char *)out + fields[i].offsets[layout], &value, sizeof value);
    }
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties_v2(struct cudaDeviceProp *out, int device)
{
    return describe(out, device, CUDA_12);
}

/* CUDA 11 used this name too, for a smaller structure that we would overrun. */
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *out, int device)
{
    if (runtime_version() < 12000)
        return runtime_result(CUDA_ERROR_NOT_SUPPORTED);
    return describe(out, device, CUDA_13);
}
