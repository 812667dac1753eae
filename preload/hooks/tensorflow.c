/* tensorflow.c: TensorFlow's BFC allocator, which hands tensors out of large reservations. */
#include "hooks/cuda_card.h"

#define MOST_ALLOCATORS 64
#define LOWEST_ADDRESS 4096
#define ANNOTATION "_ZN3tsl8profiler27ScopedMemoryDebugAnnotation27ThreadMemoryDebugAnnotationEv"

struct allocation_attributes {
    bool retry_on_failure; /* false for scratch space that the op can do without */
};

EXPORTED void *
bfc_allocate(void *allocator, size_t alignment, size_t size,
             const struct allocation_attributes *attributes) __asm__(TENSORFLOW_ALLOCATE);
EXPORTED void bfc_deallocate(void *allocator, void *address) __asm__(TENSORFLOW_DEALLOCATE);

/* An allocator's device is that of the reservations made inside it; with none, it is the CPU's. */
static struct {
    const void *_Atomic allocator;
    _Atomic uint16_t device;
} devices[MOST_ALLOCATORS];

static uint16_t device_of(const void *allocator, uint16_t reserved_on)
{
    for (int i = 0; i < MOST_ALLOCATORS; i++) {
        const void *found = atomic_load(&devices[i].allocator);
        if (!found && atomic_compare_exchange_strong(&devices[i].allocator, &found, allocator))
            found = allocator;
        if (found != allocator)
            continue;
        if (reserved_on)
            atomic_store(&devices[i].device, reserved_on);
        reserved_on = atomic_load(&devices[i].device);
        break;
    }
    return reserved_on ?: DEVICE_ID(DEVICE_CPU, 0);
}

static bool is_left_out(uint16_t device)
{
    return DEVICE_KIND(device) == DEVICE_CPU && guest_settings()->no_cpu;
}

/* The annotation starts with the op's name: a C string in older releases, and in newer ones a
 * string_view, whose first word is its length. */
static void enter_allocator(void)
{
    static struct real real = REAL(ANNOTATION, "libtensorflow");
    const uintptr_t *(*annotation)(void) = real_get(&real);
    const uintptr_t *words = annotation ? annotation() : NULL;
    struct activity *activity = &guest.activity;

    if (words && words[0] >= LOWEST_ADDRESS) {
        activity->op = (const char *)words[0];
        activity->op_bytes = strlen(activity->op);
    } else {
        activity->op_bytes = words ? words[0] : 0;
        activity->op = activity->op_bytes ? (const char *)words[1] : "";
    }
    activity->op_key = hash_bytes(0, activity->op, activity->op_bytes);
    activity->in_tensorflow = true;
    guest.reserved_device = 0;
}

static void report(uint16_t device, void *address, size_t size, bool is_needed, const void *caller)
{
    if (address) {
        events_with_stack(
            &(struct record){RECORD_ALLOC, .device = device, .block = {(uintptr_t)address, size}},
            caller);
    } else if (is_needed) {
        struct card_memory card = cuda_card_memory(device);
        struct record record = events_refusal(device, size, card.free_bytes, card.total_bytes);
        events_failure(&record, caller);
    }
}

void *bfc_allocate(void *allocator, size_t alignment, size_t size,
                   const struct allocation_attributes *attributes)
{
    __typeof__(&bfc_allocate) real = real_get(&real_bfc_allocate);
    __attribute__((cleanup(guest_resume), unused)) struct activity outer = guest.activity;
    int saved_errno;

    enter_allocator();
    void *address = real ? real(allocator, alignment, size, attributes) : NULL;
    uint16_t device = device_of(allocator, guest.reserved_device);

    if (size && !is_left_out(device) && events_begin(&saved_errno)) {
        report(device, address, size, attributes->retry_on_failure, __builtin_return_address(0));
        guest_leave(saved_errno);
    }
    return address;
}

void bfc_deallocate(void *allocator, void *address)
{
    __typeof__(&bfc_deallocate) real = real_get(&real_bfc_deallocate);
    uint16_t device = device_of(allocator, 0);

    if (address && !is_left_out(device))
        events_plain(
            &(struct record){RECORD_FREE, .device = device, .block.address = (uintptr_t)address});
    if (real)
        real(allocator, address);
}
