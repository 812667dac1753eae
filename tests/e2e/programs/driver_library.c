/* A library that reaches the driver as NCCL and cuBLAS do, through dlsym and cuGetProcAddress. */
#include <cuda.h>
#include <dlfcn.h>

int take(size_t size)
{
    __typeof__(&cuGetProcAddress_v2) resolve =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    __typeof__(&cuMemAlloc_v2) allocate;
    CUdeviceptr address;
    CUresult result = resolve("cuMemAlloc", (void **)&allocate, 3020, 0, NULL);

    if (result == CUDA_SUCCESS)
        result = allocate(&address, size);
    return result == CUDA_SUCCESS ? 0 : -(int)result; /* no tail call: the frame names the owner */
}
