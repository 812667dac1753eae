/* Stacks that are easy to mistake for each other. argv[1] names the scene. No block is freed, and
 * its size tells the test which stack it must have. */
#include <alloca.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

/* NOLINTNEXTLINE(clang-diagnostic-unknown-attributes) */
#define FRAME __attribute__((noipa))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define REQUIRE(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))
#define KIB ((size_t)1024)

static char **arguments;
static uintptr_t floor_address, leaf_address;
static ucontext_t *scheduler; /* set while a coroutine runs */

static FRAME void leaf(size_t size)
{
    void *block;

    leaf_address = (uintptr_t)__builtin_frame_address(0);
    REQUIRE(cudaMalloc(&block, size) == cudaSuccess);
}

/* Reaches leaf() at one stack pointer whatever the depth, leaving old frames' words intact. */
static FRAME void padded(size_t size)
{
    static uintptr_t first_leaf_address;
    char *padding = alloca((uintptr_t)__builtin_frame_address(0) - floor_address);

    leaf(size);
    KEEP(padding);
    first_leaf_address = first_leaf_address ?: leaf_address;
    REQUIRE(leaf_address == first_leaf_address);
    if (scheduler) /* returning would overwrite the outermost frame */
        setcontext(scheduler);
}

static FRAME void deep(void)
{
    char room[2 * KIB];

    padded(1);
    KEEP(room);
}

static FRAME void shallow(void)
{
    padded(2);
    KEEP(0);
}

static FRAME void scene_alloca(void)
{
    void (*volatile const paths[])(void) = {deep, shallow};

    floor_address = (uintptr_t)__builtin_frame_address(0) - 16 * KIB;
    for (volatile int round = 0; round < 6; round++)
        paths[round % 2]();
}

static void run_coroutine(void (*body)(void), char *stack, size_t size)
{
    ucontext_t here, there;

    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    there.uc_link = scheduler = &here;
    makecontext(&there, body, 0);
    swapcontext(&here, &there);
    scheduler = NULL;
}

/* The second coroutine has the lower half of the first one's stack, and the rest is gone. */
static FRAME void scene_freed_coroutine(void)
{
    char *stack = mmap(NULL, 512 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    floor_address = (uintptr_t)stack + 192 * KIB;
    for (int round = 0; round < 3; round++)
        run_coroutine(deep, stack, 512 * KIB);
    REQUIRE(mprotect(stack + 256 * KIB, 256 * KIB, PROT_NONE) == 0);
    for (int round = 0; round < 3; round++)
        run_coroutine(shallow, stack, 256 * KIB);
}

static FRAME void scene_reused_coroutine(void)
{
    _Alignas(16) char stack[512 * KIB];

    floor_address = (uintptr_t)stack + 192 * KIB;
    for (int round = 0; round < 6; round++)
        run_coroutine(round % 2 ? shallow : deep, stack, round % 2 ? 256 * KIB : 512 * KIB);
}

static FRAME void scene_dlclose(void)
{
    void (*first_entry)(size_t) = NULL;

    for (size_t at = 0; arguments[at]; at++) {
        void *library = dlopen(arguments[at], RTLD_NOW);
        REQUIRE(library);
        void (*entry)(size_t) = (void (*)(size_t))dlsym(library, "entry");
        first_entry = first_entry ?: entry;
        REQUIRE(entry == first_entry);
        entry(at + 1);
        dlclose(library);
    }
}

static void zero(size_t size, int depth), one(size_t size, int depth);

/* The bits of size - 1 spell the path, the highest outermost. */
#define TURN(name)                                                         \
    static FRAME void name(size_t size, int depth)                         \
    {                                                                      \
        if (depth == 0)                                                    \
            leaf(size);                                                    \
        else                                                               \
            ((size - 1) >> (depth - 1) & 1 ? one : zero)(size, depth - 1); \
        KEEP(0);                                                           \
    }
TURN(zero)
TURN(one)

static FRAME void scene_many(void)
{
    uintptr_t first_leaf_address = 0;

    for (size_t round = 0; round < 128; round++) {
        zero(round % 64 + 1, 6);
        first_leaf_address = first_leaf_address ?: leaf_address;
        REQUIRE(leaf_address == first_leaf_address);
    }
}

/* libunwind tests an address only when it lies on a page that it hasn't seen lately. */
static FRAME void descend(size_t size, size_t depth)
{
    char room[5 * KIB];

    if (depth > 1)
        descend(size, depth - 1);
    else
        leaf(size);
    KEEP(room);
}

static FRAME void scene_descriptors(void)
{
    char name[16];

    descend(1, 1);
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    for (int fd = 3; fd < 20; fd++) {
        snprintf(name, sizeof name, "file%d", fd);
        REQUIRE(open(name, O_RDWR) == fd);
    }
    for (size_t size = 2; size <= 20; size++)
        descend(size, size);
    for (int fd = 3; fd < 20; fd++)
        REQUIRE(lseek(fd, 0, SEEK_CUR) == 0);
}

static pthread_key_t farewell_key;

static FRAME void farewell(void *unused)
{
    leaf(3);
    KEEP(0);
}

static FRAME void *odd_thread(void *unused)
{
    leaf(1);
    return NULL;
}

static FRAME void *even_thread(void *unused)
{
    leaf(2);
    pthread_setspecific(farewell_key, &farewell_key);
    return NULL;
}

/* The key is newer than the profiler's, so farewell() runs after the profiler's own clean-up. */
static FRAME void scene_threads(void)
{
    pthread_t threads[24];

    leaf(4);
    pthread_key_create(&farewell_key, farewell);
    for (int wave = 0; wave < 10; wave++) {
        for (int at = 0; at < 24; at++)
            pthread_create(&threads[at], NULL, (at + wave) % 2 ? odd_thread : even_thread, NULL);
        for (int at = 0; at < 24; at++)
            pthread_join(threads[at], NULL);
    }
}

static FRAME void scene_recursion(void)
{
    for (int round = 0; round < 2; round++) {
        descend(1, 150);
        descend(2, 400);
    }
}

int main(int argc, char **argv)
{
#define SCENE(name)         \
    {                       \
        #name, scene_##name \
    }
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {SCENE(alloca), SCENE(freed_coroutine), SCENE(reused_coroutine), SCENE(dlclose),
                  SCENE(many),   SCENE(descriptors),     SCENE(threads),          SCENE(recursion)};

    arguments = argv + 2;
    for (size_t at = 0; argc > 1 && at < sizeof scenes / sizeof *scenes; at++)
        if (strcmp(argv[1], scenes[at].name) == 0)
            scenes[at].play();
    return 0;
}
