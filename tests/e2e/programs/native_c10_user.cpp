/* An extension module's part: it needs libc10, and is loaded with RTLD_LOCAL. */
#include <pthread.h>

#include "native_c10.h"

static int destructors;

struct counted {
    ~counted()
    {
        destructors++;
    }
};

extern "C" int forward_all(void)
{
    static char block[1];

    free_cpu(alloc_cpu(1000));
    report_usage(block, 512, 0, 512, device{0, -1}); /* as for a mapped tensor */
    return (int)(reported_bytes + freed_blocks);
}

extern "C" int catch_exception(void)
{
    alloc_cpu(1000);
    try {
        counted local;
        alloc_cpu(SIZE_THAT_THROWS);
    } catch (int thrown) {
        alloc_cpu(2000);
        return thrown + destructors;
    }
    return 0;
}

static void *end_inside_the_hook(void *)
{
    counted local;

    alloc_cpu(1000);
    alloc_cpu(SIZE_THAT_ENDS_THE_THREAD);
    return &destructors;
}

extern "C" int exit_thread(void)
{
    pthread_t thread;
    void *returned;

    pthread_create(&thread, nullptr, end_inside_the_hook, nullptr);
    pthread_join(thread, &returned);
    alloc_cpu(2000);
    return returned ? -1 : destructors;
}
