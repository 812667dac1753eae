/* hip.h: what other hooks need from HIP, without its headers, which clash with CUDA's. */
#pragma once

#include "hooks/gpu.h"

#define LIBHIP "libamdhip64"

/* Of the current device. It replaces HIP's last error, as every HIP call may. */
struct card_memory hip_card_memory(void);
