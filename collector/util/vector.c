#include "util/vector.h"

void *vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    *capacity = needed > 2 * *capacity ? needed : 2 * *capacity;
    *capacity += *capacity == 0;
    return must_succeed(reallocarray(items, *capacity, item_size));
}
