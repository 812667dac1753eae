/* pytorch.h: PyTorch's devices, in the ledger's terms. */
#pragma once

#include <stdint.h>

/* The id of PyTorch's GPU `index`, which the recording now knows. After events_begin(). */
uint16_t pytorch_describe_gpu(int index);
