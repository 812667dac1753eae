/* What a device says of itself. It has the limits of a data-centre card of compute capability 8.0:
 * new enough for bfloat16 and flash attention, and old enough for every current wheel. */
#include <limits.h>
#include <stdio.h>

#include "driver.h"
#include "machine.h"
#include "simgpu/pci.h"

#define HAS(name, value) [CU_DEVICE_ATTRIBUTE_##name] = (value)

/* Whatever is missing is 0: the feature is absent. */
static const int attributes[] = {
    HAS(COMPUTE_CAPABILITY_MAJOR, 8),
    HAS(COMPUTE_CAPABILITY_MINOR, 0),
    HAS(MULTIPROCESSOR_COUNT, 108),
    HAS(WARP_SIZE, 32),
    HAS(MAX_THREADS_PER_BLOCK, 1024),
    HAS(MAX_THREADS_PER_MULTIPROCESSOR, 2048),
    HAS(MAX_BLOCKS_PER_MULTIPROCESSOR, 32),
    HAS(MAX_BLOCK_DIM_X, 1024),
    HAS(MAX_BLOCK_DIM_Y, 1024),
    HAS(MAX_BLOCK_DIM_Z, 64),
    HAS(MAX_GRID_DIM_X, INT_MAX),
    HAS(MAX_GRID_DIM_Y, 65535),
    HAS(MAX_GRID_DIM_Z, 65535),
    HAS(MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10),
    HAS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 163 << 10),
    HAS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 164 << 10),
    HAS(RESERVED_SHARED_MEMORY_PER_BLOCK, 1 << 10),
    HAS(MAX_REGISTERS_PER_BLOCK, 64 << 10),
    HAS(MAX_REGISTERS_PER_MULTIPROCESSOR, 64 << 10),
    HAS(TOTAL_CONSTANT_MEMORY, 64 << 10),
    HAS(L2_CACHE_SIZE, 40 << 20),
    HAS(MAX_PITCH, INT_MAX),
    HAS(TEXTURE_ALIGNMENT, 512),
    HAS(TEXTURE_PITCH_ALIGNMENT, 32),
    HAS(CLOCK_RATE, 1410000),
    HAS(MEMORY_CLOCK_RATE, 1215000),
    HAS(GLOBAL_MEMORY_BUS_WIDTH, 5120),
    HAS(ASYNC_ENGINE_COUNT, 2),
    HAS(CONCURRENT_KERNELS, 1),
    HAS(COOPERATIVE_LAUNCH, 1),
    HAS(STREAM_PRIORITIES_SUPPORTED, 1),
    HAS(UNIFIED_ADDRESSING, 1),
    HAS(CAN_MAP_HOST_MEMORY, 1),
    HAS(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1),
    HAS(HOST_REGISTER_SUPPORTED, 1),
    HAS(MANAGED_MEMORY, 1),
    HAS(CONCURRENT_MANAGED_ACCESS, 1),
    HAS(MEMORY_POOLS_SUPPORTED, 1),
    HAS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1),
};

CUresult cuDeviceGetAttribute(int *out, CUdevice_attribute attribute, CUdevice device)
{
    TRY(device_check(device));
    REQUIRE(out && (int)attribute > 0);
    if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)
        *out = (int)machine_pci_bus(device_card(device));
    else
        *out = attribute < sizeof attributes / sizeof *attributes ? attributes[attribute] : 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    TRY(driver_ready());
    REQUIRE(count);
    *count = device_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *out, int ordinal)
{
    TRY(device_check(ordinal));
    REQUIRE(out);
    *out = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    TRY(device_check(device));
    REQUIRE(name && size > 0);
    (void)snprintf(name, (size_t)size, "%s", SIMGPU_NAME);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    TRY(device_check(device));
    REQUIRE(uuid);
    machine_uuid(device_card(device), uuid->bytes);
    return CUDA_SUCCESS;
}
SIMGPU_ALIAS(cuDeviceGetUuid, cuDeviceGetUuid_v2);

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    TRY(device_check(device));
    REQUIRE(bytes);
    *bytes = machine_get()->capacity_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device)
{
    TRY(device_check(device));
    REQUIRE(text && size > 0);
    (void)snprintf(text, (size_t)size, "0000:%02X:00.0", machine_pci_bus(device_card(device)));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetByPCIBusId(CUdevice *out, const char *text)
{
    TRY(driver_ready());
    REQUIRE(out && text);
    for (CUdevice device = 0; device < device_count(); device++) {
        if (pci_bus_of(text) == machine_pci_bus(device_card(device))) {
            *out = device;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    TRY(device_check(device));
    TRY(device_check(peer));
    REQUIRE(can);
    *can = device != peer;
    return CUDA_SUCCESS;
}
