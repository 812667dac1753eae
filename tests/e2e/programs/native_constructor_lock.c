/* One thread is inside dlopen, whose constructor wants the allocator's lock. The other holds that
 * lock and allocates. With a second argument, the process has allocated before. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "native_c10.h"

#define HANG_SECONDS 10

static pthread_mutex_t allocator_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t constructing;

void on_construction(void)
{
    sem_post(&constructing);
    pthread_mutex_lock(&allocator_lock);
    pthread_mutex_unlock(&allocator_lock);
}

static void *load(void *library)
{
    return dlopen(library, RTLD_NOW);
}

int main(int argc, char **argv)
{
    pthread_t loader;
    void *handle;

    alarm(HANG_SECONDS);
    sem_init(&constructing, 0, 0);
    if (argc > 2)
        free_cpu(alloc_cpu(1));
    pthread_mutex_lock(&allocator_lock);
    pthread_create(&loader, NULL, load, argv[1]);
    sem_wait(&constructing);
    free_cpu(alloc_cpu(1000));
    report_usage(&loader, 512, 0, 512, (struct device){0, -1}); /* as for a mapped tensor */
    pthread_mutex_unlock(&allocator_lock);
    pthread_join(loader, &handle);
    return !handle;
}
