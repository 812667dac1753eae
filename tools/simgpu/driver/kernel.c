/* Modules and kernels: any image loads, any name is in it, and a launch does nothing. */
#include "driver.h"

static char nothing[1]; /* the handle of every module and function */

CUresult cuModuleLoadData(CUmodule *out, const void *image)
{
    struct context *context;
    TRY(driver_ready());
    TRY(context_current(&context));
    REQUIRE(out && image);
    *out = (CUmodule)nothing;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule *out, const char *path)
{
    return cuModuleLoadData(out, path);
}

CUresult cuModuleLoadDataEx(CUmodule *out, const void *image, unsigned count, CUjit_option *options,
                            void **values)
{
    (void)count, (void)options, (void)values;
    return cuModuleLoadData(out, image);
}

CUresult cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name)
{
    REQUIRE(out && module && name);
    *out = (CUfunction)nothing;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *out, CUfunction_attribute attribute, CUfunction function)
{
    REQUIRE(out && function);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        *out = SIMGPU_KERNEL_THREADS;
    else
        *out = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS ? SIMGPU_KERNEL_REGISTERS : 0;
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes)
{
    (void)shared_bytes;
    REQUIRE(blocks && function && threads > 0);
    *blocks = SIMGPU_KERNEL_BLOCKS;
    return CUDA_SUCCESS;
}
