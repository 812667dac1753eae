#include "symbols/blame.h"

#include <sys/stat.h>

#include "symbols/symbols.h"
#include "util/files.h"
#include "util/text.h"

#define MOST_SOURCE_BYTES ((size_t)4 << 20)
#define MOST_LINE_BYTES 240

static bool is_installed(const char *path)
{
    return HAS_ANY(path, "/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3.");
}

enum frame_origin blame_python_origin(const char *file, const char *packages)
{
    const char *name = text_basename(file);

    if (STARTS_WITH_ANY(file, "<ipython-input", "<python-input", "<stdin>"))
        return ORIGIN_USER;
    if (STARTS_WITH_ANY(file, "<frozen ", "<eval_with_key>"))
        return ORIGIN_LIBRARY;
    if (*file == '<')
        return ORIGIN_GENERATED;
    /* Our wrappers are never the line to blame, wherever they are; our samples always are. */
    if (text_ends_with(file, "/gpumemprof/samples.py"))
        return ORIGIN_USER;
    if (HAS_ANY(file, "/gpumemprof/python/gpumemprof/", "/gpumemprof/python/tfmemprof/"))
        return ORIGIN_LIBRARY;
    /* A package's launcher, such as bin/torchrun, is on every stack and explains none. */
    bool is_launcher =
        name - file >= 5 && text_starts_with(name - 5, "/bin/") && !strchr(name, '.');
    bool is_pytorch = packages && text_starts_with(file, packages) &&
                      text_starts_with(file + strlen(packages), "/torch/");
    return is_installed(file) || is_launcher || is_pytorch || strstr(file, "/torchinductor_")
               ? ORIGIN_LIBRARY
               : ORIGIN_USER;
}

enum frame_origin blame_native_origin(const char *module, const char *file, const char *function)
{
    const char *name = text_basename(module);

    if (STARTS_WITH_ANY(name, "libcudart", "libcuda.so", "libamdhip64", "libhsa-runtime"))
        return ORIGIN_RUNTIME;
    if (is_installed(module) ||
        STARTS_WITH_ANY(module, "/usr/lib", "/lib/", "/lib64/", "/opt/rocm", "/usr/local/cuda") ||
        STARTS_WITH_ANY(name, "libpython", "python3", "libtorch", "libc10", "libstdc++",
                        "libcublas", "libcudnn", "libnccl", "ld-linux"))
        return ORIGIN_LIBRARY;
    /* The static runtime lives in the user's own file, and templates from headers do too. */
    if (!*file)
        return STARTS_WITH_ANY(function, "cuda", "__cuda", "libcudart_static", "_start")
                   ? ORIGIN_LIBRARY
                   : ORIGIN_GENERATED;
    return STARTS_WITH_ANY(file, "/usr/include/", "/usr/lib/") ||
                   HAS_ANY(file, "/include/c++/", "/include/cuda", "/include/cccl/",
                           "/include/thrust/", "/include/cub/", "/include/hip/")
               ? ORIGIN_LIBRARY
               : ORIGIN_USER;
}

/* The innermost frame of the best origin; a Python frame, if there is one. */
static uint32_t choose_site(const struct catalog *catalog, const uint32_t *frames, size_t count)
{
    uint32_t site = 0;
    uint64_t best = UINT64_MAX;

    for (size_t at = 0; at < count; at++) {
        const struct frame *frame = catalog_frame(catalog, frames[at]);
        uint64_t rank = frame->origin + (frame->module ? ORIGIN_RUNTIME + 1 : 0);
        if (rank < best) {
            best = rank;
            site = frames[at];
        }
    }
    return site;
}

static const char *owner_name(const char *library)
{
    if (STARTS_WITH_ANY(library, "libc10", "libtorch"))
        return "pytorch";
    return text_starts_with(library, "libtensorflow") ? "tensorflow" : library;
}

/* PyTorch routes some of its own kernels through Python, and the op is outside that. */
static bool is_in_routed_kernel(const struct catalog *catalog, const uint32_t *frames, size_t count)
{
    for (size_t at = 0; at < count; at++)
        if (!catalog_frame(catalog, frames[at])->module)
            return strstr(catalog_text(catalog, catalog_frame(catalog, frames[at])->file),
                          "/torch/_native/");
    return false;
}

/* Reads the native frames between the hook and whatever called into this piece of native code. */
static void read_native_frames(const struct catalog *catalog, const uint32_t *frames, size_t count,
                               struct blame *blame)
{
    bool is_routed = is_in_routed_kernel(catalog, frames, count);

    for (size_t at = 0; at < count; at++) {
        const struct frame *frame = catalog_frame(catalog, frames[at]);
        const char *library = text_basename(catalog_text(catalog, frame->module));
        const char *function = catalog_text(catalog, frame->function);

        if (!frame->module ||
            ((is_routed ? *blame->op : *blame->owner) && strstr(function, "PyEval_EvalFrame")))
            break;
        if (!*blame->owner && frame->origin != ORIGIN_RUNTIME)
            snprintf(blame->owner, sizeof blame->owner, "%s", owner_name(library));
        blame->in_pytorch_allocator |= STARTS_WITH_ANY(library, "libc10_cuda", "libc10_hip");
        /* The outermost is the op that was called; the inner ones are how it allocates. */
        if (text_starts_with(function, "at::_ops::") && text_ends_with(function, "::call"))
            snprintf(blame->op, sizeof blame->op, "%.*s",
                     (int)(strlen(function) - strlen("at::_ops::") - strlen("::call")),
                     function + strlen("at::_ops::"));
    }
}

/* An autograd node's name arrives as a mangled type. */
static void name_node(const char *mangled, struct blame *blame)
{
    AUTO_FREE char *type = symbols_demangle_type(mangled);
    const char *name = type;

    for (const char *at = type; *at && *at != '<'; at++)
        if (at[0] == ':' && at[1] == ':')
            name = at + 2;
    snprintf(blame->op, sizeof blame->op, "%s", name);
}

void blame_stack(const struct catalog *catalog, const uint32_t *frames, size_t count,
                 const char *given_op, bool in_tensorflow, struct blame *blame)
{
    *blame = (struct blame){.site = choose_site(catalog, frames, count)};
    read_native_frames(catalog, frames, count, blame);

    /* A framework owns its blocks whoever asked for them, and its segments whoever supplied them.
     */
    if (in_tensorflow || blame->in_pytorch_allocator)
        snprintf(blame->owner, sizeof blame->owner, "%s", in_tensorflow ? "tensorflow" : "pytorch");
    if (in_tensorflow)
        snprintf(blame->op, sizeof blame->op, "%s", given_op);
    else if (*given_op)
        name_node(given_op, blame);
}

char *blame_source_line(const char *path, uint64_t line)
{
    byte_vector source = {0};
    struct stat status;
    char *text = NULL;

    if (!line || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    file_read(path, MOST_SOURCE_BYTES, &source);
    const char *start = source.items + (text_starts_with(source.items, "\xef\xbb\xbf") ? 3 : 0);
    while (start && --line) {
        start = strchr(start, '\n');
        start = start ? start + 1 : NULL;
    }
    if (start) {
        start += strspn(start, " \t");
        size_t length = strcspn(start, "\r\n");
        if (length > MOST_LINE_BYTES)
            for (length = MOST_LINE_BYTES; length && (start[length] & 0xc0) == 0x80;)
                length--;
        text = must_succeed(strndup(start, length));
        for (char *tab = strchr(text, '\t'); tab; tab = strchr(tab, '\t'))
            *tab = ' ';
    }
    VECTOR_FREE(&source);
    return text;
}

char *blame_source_class(const char *path, uint64_t line)
{
    byte_vector source = {0};
    struct stat status;
    const char *name = NULL;
    size_t class_indent = 0;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    file_read(path, MOST_SOURCE_BYTES, &source);
    for (const char *at = source.items; at && line--;
         at = strchr(at, '\n') ? strchr(at, '\n') + 1 : NULL) {
        size_t indent = strspn(at, " \t");

        if (text_starts_with(at + indent, "class ") && (!name || indent <= class_indent)) {
            name = at + indent + strlen("class ");
            class_indent = indent;
        } else if (text_starts_with(at + indent, "def ") && indent <= class_indent) {
            name = NULL;
        }
    }
    char *found = name ? must_succeed(strndup(name, strcspn(name, "(:[ \r\n"))) : NULL;
    VECTOR_FREE(&source);
    return found;
}
