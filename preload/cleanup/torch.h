/* torch.h: a cleanup's calls into PyTorch. */
#pragma once

#include <stdbool.h>

#include "internal/record.h"

/* For the cleanup thread only: it takes the GIL. CLEANUP_PENDING means that a graph capture began
 * meanwhile, so it must be tried again. */
enum cleanup_outcome torch_clean(bool is_aggressive);
