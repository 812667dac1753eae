/* Starts one of NVIDIA's libraries over the stand-in driver, then looks in its data for the
 * cuMemAlloc that it was handed, and calls that. Usage: PART-OF-THE-FILE'S-NAME, or "" for ours. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef int (*allocate_function)(uint64_t *out, size_t size);

struct search {
    const char *file;
    allocate_function function, *found;
};

static int search_object(struct dl_phdr_info *object, size_t size, void *context)
{
    struct search *search = context;

    (void)size;
    if (!strstr(object->dlpi_name, search->file))
        return 0;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        allocate_function *words = (void *)((object->dlpi_addr + part->p_vaddr) & ~7UL);
        if (part->p_type == PT_LOAD && part->p_flags & PF_W)
            for (size_t at = 0; at < part->p_memsz / sizeof *words; at++)
                if (words[at] == search->function)
                    search->found = &words[at];
    }
    return 1;
}

static allocate_function *find(const char *file, allocate_function function)
{
    struct search search = {file, function, NULL};

    dl_iterate_phdr(search_object, &search);
    return search.found;
}

static int start(void)
{
#ifdef CUBLAS
    int cublasCreate_v2(void **handle);
    void *handle;
    return cublasCreate_v2(&handle);
#else
    void *block;
    return cudaMalloc(&block, 1);
#endif
}

int main(int argc, char **argv)
{
    /* Opened first, because the runtime unloads a driver that has no device. */
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int error = start();
    int (*resolve)(const char *, allocate_function *, int, uint64_t) =
        driver ? dlsym(driver, "cuGetProcAddress") : NULL;
    allocate_function answer, *held;
    Dl_info source;
    uint64_t address;

    if (argc != 2 || !resolve || resolve("cuMemAlloc", &answer, 3020, 0) != 0)
        return 1;
    held = find(argv[1], answer);
    if (!held || !dladdr(*held, &source) || (*held)(&address, 7 << 20) != 0)
        return 2;
    printf("{\"error\": %d, \"held\": \"%s\", \"reached\": \"%s\"}\n", error,
           basename(source.dli_fname), *(const char **)dlsym(driver, "stand_in_reached"));
    return 0;
}
