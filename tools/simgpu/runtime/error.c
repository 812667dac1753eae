/* Each thread's last error, and the errors' names. */
#include "runtime.h"
#include "simgpu/errors.h"

_Thread_local cudaError_t runtime_last_error;

cudaError_t cudaPeekAtLastError(void)
{
    return runtime_last_error;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = runtime_last_error;
    runtime_last_error = cudaSuccess;
    return error;
}

#define AS_CHECK(driver_name, name, hip_name, text) \
    _Static_assert((int)CUDA_ERROR_##driver_name == (int)cudaError##name, #name);
SIMGPU_ERRORS(AS_CHECK)

#define AS_ROW(driver_name, name, hip_name, text) {cudaError##name, "cudaError" #name, text},
static const struct simgpu_error errors[] = {SIMGPU_ERRORS(AS_ROW){0, "cudaSuccess", "no error"}};

const char *cudaGetErrorName(cudaError_t error)
{
    return simgpu_error_find(errors, error)->name;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return simgpu_error_find(errors, error)->text;
}
