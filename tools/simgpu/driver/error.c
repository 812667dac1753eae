#include "driver.h"
#include "simgpu/errors.h"

#define AS_ROW(name, runtime_name, hip_name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text},
static const struct simgpu_error errors[] = {SIMGPU_ERRORS(AS_ROW){0, "CUDA_SUCCESS", "no error"}};

CUresult cuGetErrorName(CUresult code, const char **name)
{
    REQUIRE(name);
    *name = simgpu_error_find(errors, code)->name;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult code, const char **text)
{
    REQUIRE(text);
    *text = simgpu_error_find(errors, code)->text;
    return CUDA_SUCCESS;
}
