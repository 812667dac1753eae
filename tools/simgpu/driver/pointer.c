/* Questions about an address. */
#include "driver.h"

static CUmemorytype memory_type(const struct region *region)
{
    return region_on_host(region) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

/* A region with no size stands for an unknown address, whose answers are null. */
static CUresult describe(void *out, CUpointer_attribute attribute, const struct region *region,
                         CUdeviceptr address)
{
    bool known = region->size;
    bool host_can_read = region_on_host(region) || region->kind == REGION_MANAGED;

    REQUIRE(out);
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)out = (CUcontext)region->object.owner;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)out = known ? memory_type(region) : 0;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)out = known ? address : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)out = host_can_read ? address_to_pointer(address) : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)out = region->serial;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)out = region->kind == REGION_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)out = region->device == HOST ? 0 : region->device;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)out = region->start;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)out = region->size;
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)out = region->kind == REGION_POOLED ? region->source : NULL;
        break;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *out, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER();
    const struct region *region = region_overlapping(address, 1);
    REQUIRE(region);
    return describe(out, attribute, region, address);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **outs,
                                CUdeviceptr address)
{
    static const struct region unknown = {.device = CU_DEVICE_INVALID};
    ENTER();
    REQUIRE(attributes && outs);
    const struct region *region = region_overlapping(address, 1);
    for (unsigned i = 0; i < count; i++)
        TRY(describe(outs[i], attributes[i], region ? region : &unknown, address));
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr address)
{
    ENTER();
    const struct region *region = region_overlapping(address, 1);
    if (!region)
        return CUDA_ERROR_NOT_FOUND;
    if (start)
        *start = region->start;
    if (size)
        *size = region->size;
    return CUDA_SUCCESS;
}
