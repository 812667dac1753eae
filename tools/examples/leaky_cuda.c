/* A video pipeline that forgets to free one buffer per frame, and so runs out of GPU memory.
 *
 *     leaky_cuda [FRAMES]     stops after FRAMES frames; by default, when an allocation fails
 *
 * Plain C on the CUDA runtime, so it needs no nvcc. cudaMemset stands in for the kernels. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include <cuda_runtime_api.h>

#define MIB ((size_t)1 << 20)

static const size_t weights_bytes = 384 * MIB;
static const size_t frame_bytes = 96 * MIB;
static const size_t scratch_bytes = 160 * MIB;
static const size_t features_bytes = 32 * MIB;

static void check(cudaError_t error)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "leaky_cuda: %s\n", cudaGetErrorString(error));
    exit(EXIT_FAILURE);
}

static void *load_weights(void)
{
    void *weights = NULL;
    check(cudaMalloc(&weights, weights_bytes));
    return weights;
}

static void *decode_frame(void)
{
    void *frame = NULL;
    check(cudaMalloc(&frame, frame_bytes));
    check(cudaMemset(frame, 0, frame_bytes));
    return frame;
}

/* The allocation that fails is usually this one, the largest, though it is freed every time. */
static void denoise(void *frame)
{
    void *scratch = NULL;
    check(cudaMalloc(&scratch, scratch_bytes));
    check(cudaMemset(frame, 1, frame_bytes));
    check(cudaFree(scratch));
}

static void *extract_features(void)
{
    void *features = NULL;
    check(cudaMalloc(&features, features_bytes));
    return features;
}

static void process_frame(void)
{
    void *frame = decode_frame();
    denoise(frame);
    void *features = extract_features();
    check(cudaMemset(features, 2, features_bytes));
    check(cudaFree(frame));
    /* The bug: cudaFree(features) is missing. */
}

static long parse_frame_count(int argc, char **argv)
{
    if (argc == 1)
        return LONG_MAX;

    char *end = NULL;
    long count = strtol(argv[1], &end, 10);
    if (argc > 2 || end == argv[1] || *end != '\0' || count < 0) {
        fprintf(stderr, "usage: leaky_cuda [FRAMES], where FRAMES is a whole number\n");
        exit(2);
    }
    return count;
}

int main(int argc, char **argv)
{
    long frame_count = parse_frame_count(argc, argv);

    void *weights = load_weights();
    for (long frame = 0; frame < frame_count; frame++)
        process_frame();
    check(cudaFree(weights));
    return EXIT_SUCCESS;
}
