/* traits.h: what a stack's frames say about the part that it plays in a training loop. */
#pragma once

#include "ledger/catalog.h"

enum phase {
    PHASE_OTHER = 0,
    PHASE_FORWARD = 1, /* inside a module's call */
    PHASE_BACKWARD = 2,
    PHASE_OPTIMIZER = 3,
};

enum trait {
    TRAIT_DIRECT = 1 << 0, /* its anchor is the whole stack: no library's loop is hidden in it */
    TRAIT_USES_WEIGHT = 1 << 1, /* a matrix product or a convolution */
    TRAIT_PARAMETER = 1 << 2,
    TRAIT_STATE = 1 << 3, /* an optimizer setting itself up */
    TRAIT_WORKSPACE = 1 << 4,
    TRAIT_COMMUNICATION = 1 << 5,
    TRAIT_CREATES = 1 << 6, /* makes a tensor from nothing, or copies one in */
};

/* Fills the stack's anchor, phase, traits and module from its frames. */
void traits_read(const struct catalog *catalog, struct stack *stack);
