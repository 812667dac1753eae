/* Forks while other threads unwind new stacks, and prints each child's wait status.
 *
 * With "iterating", a thread of the job is inside dl_iterate_phdr. glibc alone then hangs a child
 * that loads a new library, so only the other mode's children load one. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "native_c10.h"

#define WORKERS 6
#define FORKS 12
#define HANG_SECONDS 30

static sem_t inside, work;
static atomic_bool finished;

static __attribute__((noinline)) void descend(unsigned path)
{
    if (path <= 1) {
        free_cpu(alloc_cpu(100));
    } else if (path % 2) {
        descend(path / 2);
        __asm__ volatile("/* odd */");
    } else {
        descend(path / 2);
        __asm__ volatile("/* even */");
    }
}

static void *allocate(void *unused)
{
    static atomic_uint path;

    while (sem_wait(&work) == 0 && !finished)
        for (int round = 0; round < 20; round++)
            descend(++path);
    return NULL;
}

static int linger(struct dl_phdr_info *object, size_t size, void *unused)
{
    sem_post(&inside);
    usleep(2000);
    return 1;
}

static void *iterate(void *unused)
{
    while (!finished) {
        dl_iterate_phdr(linger, NULL);
        usleep(200);
    }
    return NULL;
}

static int be_child(const char *library)
{
    alarm(HANG_SECONDS);
    alloc_cpu(1000);
    void *handle = dlopen(library, RTLD_NOW);
    alloc_cpu(2000);
    return !handle || dlclose(handle) != 0;
}

int main(int argc, char **argv)
{
    bool iterating = argc > 1 && strcmp(argv[1], "iterating") == 0;
    pthread_t threads[WORKERS + 1];
    int status = 0;

    sem_init(&inside, 0, 0);
    sem_init(&work, 0, 0);
    descend(1);
    for (int at = 0; at < WORKERS + iterating; at++)
        pthread_create(&threads[at], NULL, at < WORKERS ? allocate : iterate, NULL);
    for (int round = 0; round < FORKS && status == 0; round++) {
        for (int at = 0; at < WORKERS; at++)
            sem_post(&work);
        while (sem_trywait(&inside) == 0)
            continue;
        if (iterating)
            sem_wait(&inside);
        else
            usleep(300);
        int child = fork();
        if (child == 0)
            exit(be_child(iterating ? "libc.so.6" : "libresolv.so.2"));
        waitpid(child, &status, 0);
        dprintf(STDOUT_FILENO, "%d\n", status);
    }
    finished = true;
    for (int at = 0; at < WORKERS; at++)
        sem_post(&work);
    for (int at = 0; at < WORKERS + iterating; at++)
        pthread_join(threads[at], NULL);
    return 0;
}
