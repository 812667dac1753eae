/* Allocates, then prints what a job can observe of itself, one NAME: VALUE to a line. */
#include <cuda_runtime_api.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "native_c10.h"

#define TOO_MUCH ((size_t)1 << 40)

static volatile sig_atomic_t child_signals;

static void count_child_signal(int number)
{
    child_signals++;
}

static void print_status(const char *name, const char *field)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];

    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, field, strlen(field)) == 0)
            printf("%s: %s", name, line + strlen(field) + 1);
    if (status)
        fclose(status);
}

static void print_descriptors(void)
{
    printf("descriptors:");
    for (int fd = 0; fd < 1024; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf(" %d", fd);
    printf("\n");
}

/* The first allocation does all of the profiler's setting up. */
static void allocate_first(void)
{
    dlopen("libnot-there.so", RTLD_NOW);
    errno = EDOM;
    void *block = alloc_cpu(1000);
    int after_allocation = errno;
    printf("dlerror: %s\n", dlerror() ?: "none");
    errno = ERANGE;
    free_cpu(block);
    printf("errno: %d %d\n", after_allocation, errno);
}

static void allocate_on_the_gpu(void)
{
    void *block, *none;
    int results[6];

    results[0] = cudaMalloc(&block, 1 << 20);
    results[1] = cudaPeekAtLastError();
    errno = EDOM;
    results[2] = cudaMalloc(&none, TOO_MUCH);
    printf("errno_after_failure: %d\n", errno);
    cudaFree(block);
    cudaMalloc(&block, 1 << 20);
    results[3] = cudaGetLastError();
    results[4] = cudaFree(&block);
    results[5] = cudaGetLastError();
    printf("cuda_errors:");
    for (int at = 0; at < 6; at++)
        printf(" %d", results[at]);
    printf(" %d\n", cudaGetLastError());
}

int main(void)
{
    print_status("ignored_at_start", "SigIgn:");
    signal(SIGCHLD, count_child_signal);
    allocate_first();
    allocate_on_the_gpu();
    print_status("mask", "SigBlk:");
    print_status("ignored", "SigIgn:");
    print_status("handled", "SigCgt:");
    print_status("threads", "Threads:");
    print_descriptors();
    int child = waitpid(-1, NULL, WNOHANG | __WALL);
    printf("wait: %s\n", child < 0 ? strerror(errno) : "a child");
    printf("sigchld: %d\n", child_signals);
    return 0;
}
