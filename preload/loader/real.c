#include "loader/real.h"

SLOW_PATH void *real_find(struct real *real)
{
    int saved_errno = errno;
    uint32_t generation = atomic_load(&guest_generation);
    void *address = objects_find(&real->wanted);

    /* A caller that names no version reaches our newest export, whichever runtime it has. */
    if (!address && real->wanted.version)
        address = objects_find(&(struct wanted){real->wanted.name, NULL, real->wanted.library});
    if (address) {
        atomic_store_explicit(&real->address, address, memory_order_relaxed);
        atomic_store_explicit(&real->generation, generation, memory_order_release);
    }
    errno = saved_errno;
    return address;
}
