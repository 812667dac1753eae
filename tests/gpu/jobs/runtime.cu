/* An ordinary CUDA program, built with the static runtime and with the shared one. */
#include <pthread.h>

#include "job.h"

static __global__ void set(int *out, int value)
{
    *out = value;
}

static size_t free_bytes()
{
    size_t available, total;

    CHECK(cudaMemGetInfo(&available, &total));
    return available;
}

static int kinds()
{
    void *plain, *brief, *pitched, *managed, *ordered, *pinned, *host = aligned_alloc(MIB, 5 * MIB);
    size_t pitch;
    int value = 0;

    CHECK(cudaMalloc(&plain, 100 * MIB + 1));             // <plain>
    CHECK(cudaMallocPitch(&pitched, &pitch, 1000, 3000)); // <pitched>
    CHECK(cudaMallocManaged(&managed, 3 * MIB));          // <managed>
    CHECK(cudaMallocAsync(&ordered, 7 * MIB, 0));         // <ordered>
    CHECK(cudaMallocHost(&pinned, 4 * MIB));              // <pinned>
    CHECK(cudaHostRegister(host, 5 * MIB, 0));            // <registered>
    CHECK(cudaMalloc(&brief, 200 * MIB));                 // <brief>
    CHECK(cudaFree(brief));
    set<<<1, 1>>>((int *)plain, 42);
    CHECK(cudaMemcpy(&value, plain, sizeof value, cudaMemcpyDeviceToHost));
    printf("{\"pitch\": %zu, \"value\": %d}\n", pitch, value);
    fflush(stdout);
    _exit(0); /* before the runtime's own clean-up frees it all */
}

static int out_of_memory()
{
    size_t available, total, count = 0;
    void *block;

    CHECK(cudaMemGetInfo(&available, &total));
    size_t size = total / 8 / (2 * MIB) * (2 * MIB);
    while (cudaMalloc(&block, size) == cudaSuccess) // <fill>
        count++;
    printf("{\"size\": %zu, \"count\": %zu, \"error\": %d, ", size, count, cudaGetLastError());
    printf("\"free\": %zu, \"total\": %zu}\n", free_bytes(), total);
    return 1;
}

static void show_errors(const char *name, cudaError_t result)
{
    cudaError_t first = cudaGetLastError(), second = cudaGetLastError();
    printf("\"%s\": [%d, %d, %d], ", name, result, first, second);
}

static int errors()
{
    const size_t too_much = (size_t)1 << 42;
    void *block, *other;

    printf("{");
    show_errors("first call", cudaMalloc(&block, MIB));
    show_errors("too much", cudaMalloc(&other, too_much));
    show_errors("bad free", cudaFree((char *)block + 256));
    show_errors("null free", cudaFree(NULL));
    show_errors("nothing", cudaMalloc(&other, 0));
    cudaSetDevice(9999);
    show_errors("malloc after an error", cudaMalloc(&other, MIB));
    cudaSetDevice(9999);
    show_errors("free after an error", cudaFree(other));
    cudaSetDevice(9999);
    show_errors("async after an error", cudaMallocAsync(&other, MIB, 0));
    cudaSetDevice(9999);
    show_errors("reset after an error", cudaDeviceReset());
    printf("\"at exit\": %d}\n", cudaPeekAtLastError());
    return 0;
}

static cudaError_t bystander_result;

static void *allocate_beside_capture(void *stream)
{
    void *block;

    CHECK(cudaSetDevice(0));
    bystander_result = cudaMallocAsync(&block, 6 * MIB, (cudaStream_t)stream);
    return NULL;
}

static int capture()
{
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaStream_t stream, other;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    pthread_t bystander;
    void *result, *node;
    int value = 0;

    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));

    /* This is how PyTorch grows its cache during a capture. */
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    CHECK(cudaMalloc(&result, 10 * MIB)); // <during capture>
    CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    CHECK(cudaMallocAsync(&node, 500 * MIB, stream));
    set<<<1, 1, 0, stream>>>((int *)result, 42);
    CHECK(cudaFreeAsync(node, stream));
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
    CHECK(cudaGraphLaunch(runnable, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemcpy(&value, result, sizeof value, cudaMemcpyDeviceToHost));

    /* A global capture restricts other threads too, and so the questions that we ask on them. */
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    set<<<1, 1, 0, stream>>>((int *)result, 43);
    CHECK(pthread_create(&bystander, NULL, allocate_beside_capture, other));
    CHECK(pthread_join(bystander, NULL));
    cudaError_t ended = cudaStreamEndCapture(stream, &graph);

    printf("{\"value\": %d, \"mode\": %d, \"bystander\": %d, \"ended\": %d}\n", value, mode,
           bystander_result, ended);
    return 0;
}

static int reset()
{
    void *block;
    size_t before = free_bytes();

    CHECK(cudaMalloc(&block, 512 * MIB));
    CHECK(cudaMallocHost(&block, 4 * MIB));
    CHECK(cudaDeviceReset());
    CHECK(cudaMalloc(&block, 128 * MIB)); // <after reset>
    printf("{\"taken\": %zd}\n", before - free_bytes());
    fflush(stdout);
    _exit(0);
}

static int context_only()
{
    CHECK(cudaFree(NULL));
    sleep(1); /* for the collector to find this process in NVML's list */
    return 0;
}

int main(int argc, char **argv)
{
    RUN_IF_NAMED(kinds);
    RUN_IF_NAMED(out_of_memory);
    RUN_IF_NAMED(errors);
    RUN_IF_NAMED(capture);
    RUN_IF_NAMED(reset);
    RUN_IF_NAMED(context_only);
    return EXIT_BROKEN;
}
