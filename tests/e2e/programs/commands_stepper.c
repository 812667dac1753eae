/* A job that takes its steps from its arguments: +MIB allocates, - frees the latest block, hMIB
 * touches that much of the host and frees it, dN picks a device, sMS sleeps, w prints and waits for
 * a line, and xN exits with N. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void touch(size_t size)
{
    munmap(
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
        size);
}

static void wait_for_a_line(void)
{
    printf("waiting %d\n", getpid());
    fflush(stdout);
    for (int byte = 0; byte != '\n' && byte != EOF;)
        byte = getchar();
}

int main(int argc, char **argv)
{
    void *blocks[256];
    int count = 0;

    for (int at = 1; at < argc; at++) {
        size_t number = strtoul(argv[at] + 1, NULL, 10);
        char step = argv[at][0];

        if (step == '+')
            count += cudaMalloc(&blocks[count], number << 20) == cudaSuccess; /* the block */
        else if (step == '-' && count)
            cudaFree(blocks[--count]);
        else if (step == 'd')
            cudaSetDevice((int)number);
        else if (step == 'h')
            touch(number << 20);
        else if (step == 's')
            usleep(number * 1000);
        else if (step == 'w')
            wait_for_a_line();
        else
            return (int)number;
    }
    return 0;
}
