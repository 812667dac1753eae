#include "ledger/traits.h"

#include "internal/hash.h"
#include "util/text.h"

static bool is_any(const char *text, const char *const *names)
{
    while (*names && strcmp(text, *names) != 0)
        names++;
    return *names;
}

#define IS_ANY(text, ...) is_any(text, (const char *const[]){__VA_ARGS__, NULL})

static uint64_t traits_of_op(const char *op)
{
    if (STARTS_WITH_ANY(op, "linear", "addmm", "mm", "matmul", "conv", "einsum"))
        return TRAIT_USES_WEIGHT;
    return STARTS_WITH_ANY(op, "to_", "_to_copy", "rand", "zeros", "ones", "empty", "full",
                           "arange", "normal")
               ? TRAIT_CREATES
               : 0;
}

static uint64_t traits_of_native_frames(const struct catalog *catalog, const struct stack *stack)
{
    const char *owner = catalog_text(catalog, stack->owner);
    uint64_t traits = STARTS_WITH_ANY(owner, "libnccl", "librccl", "libnvshmem")
                          ? TRAIT_COMMUNICATION
                      : STARTS_WITH_ANY(owner, "libcublas", "libcudnn", "libcufft", "libcusolver")
                          ? TRAIT_WORKSPACE
                          : 0;

    for (uint64_t depth = 0; depth < stack->count - stack->python_count; depth++) {
        const char *function =
            catalog_text(catalog, catalog_stack_frame(catalog, stack, depth)->function);

        if (HAS_ANY(function, "Workspace", "_workspace", "getCurrentCUDABlas"))
            traits |= TRAIT_WORKSPACE;
        else if (text_starts_with(function, "c10d::"))
            traits |= TRAIT_COMMUNICATION;
    }
    return traits;
}

static void read_python_frame(const struct catalog *catalog, const struct frame *frame,
                              struct stack *stack)
{
    const char *file = catalog_text(catalog, frame->file),
               *function = catalog_text(catalog, frame->function);
    bool in_torch_nn = strstr(file, "/torch/nn/");

    if (IS_ANY(function, "_call_impl", "forward") && stack->phase == PHASE_OTHER)
        stack->phase = PHASE_FORWARD;
    if (strcmp(function, "forward") == 0 && frame->scope)
        stack->module = frame->scope; /* the innermost wins */
    /* Without native frames there is no op to say so. */
    if (in_torch_nn && HAS_ANY(file, "/linear.py", "/conv.py") && strstr(function, "forward"))
        stack->traits |= TRAIT_USES_WEIGHT;
    if (strstr(file, "/torch/optim/") && stack->phase != PHASE_BACKWARD)
        stack->phase = PHASE_OPTIMIZER;
    if (strcmp(function, "_init_group") == 0)
        stack->traits |= TRAIT_STATE;
    if ((in_torch_nn && IS_ANY(function, "_apply", "__init__", "__deepcopy__", "materialize")) ||
        strcmp(function, "from_pretrained") == 0 ||
        strstr(catalog_text(catalog, frame->source), "Parameter("))
        stack->traits |= TRAIT_PARAMETER;
}

/* The loops inside these are over layers or parameters, not over steps. */
static bool hides_a_loop(const struct catalog *catalog, const struct frame *frame)
{
    return IS_ANY(catalog_text(catalog, frame->function), "_call_impl", "forward", "backward",
                  "_engine_run_backward", "__init__", "from_pretrained");
}

static bool is_plumbing(const struct catalog *catalog, const struct frame *frame)
{
    const char *file = catalog_text(catalog, frame->file);
    return frame->origin == ORIGIN_LIBRARY &&
           (strstr(file, "/torch/") || !strstr(file, "-packages/"));
}

/* The depth just outside a process's own frames. A forked worker still has its parent's beyond. */
static uint64_t own_frames_end(const struct catalog *catalog, const struct stack *stack)
{
    for (uint64_t depth = stack->count - stack->python_count; depth < stack->count; depth++) {
        const struct frame *frame = catalog_stack_frame(catalog, stack, depth);
        if (strcmp(catalog_text(catalog, frame->function), "_bootstrap") == 0 &&
            strstr(catalog_text(catalog, frame->file), "/multiprocessing/"))
            return depth;
    }
    return stack->count;
}

/* The anchor is the outer part of the stack, down to the line of the loop's body that is running.
 */
static void find_anchor(const struct catalog *catalog, struct stack *stack)
{
    uint64_t innermost = stack->python_count ? stack->count - stack->python_count : 0,
             last = innermost;

    if (stack->python_count) {
        for (last = own_frames_end(catalog, stack);
             last > innermost &&
             !hides_a_loop(catalog, catalog_stack_frame(catalog, stack, last - 1));)
            last--;
        while (last + 1 < stack->count &&
               is_plumbing(catalog, catalog_stack_frame(catalog, stack, last)))
            last++;
    }
    stack->traits |= last == innermost && stack->phase == PHASE_OTHER ? TRAIT_DIRECT : 0;
    stack->anchor = hash_mix(0, stack->phase);
    for (; last < stack->count; last++)
        stack->anchor = hash_mix(stack->anchor, catalog->frame_ids.items[stack->first + last]);
    stack->anchor |= 1;
}

void traits_read(const struct catalog *catalog, struct stack *stack)
{
    stack->phase = stack->flags & FLAG_BACKWARD ? PHASE_BACKWARD : PHASE_OTHER;
    stack->traits =
        traits_of_op(catalog_text(catalog, stack->op)) | traits_of_native_frames(catalog, stack);
    for (uint64_t depth = stack->count; depth > stack->count - stack->python_count; depth--)
        read_python_frame(catalog, catalog_stack_frame(catalog, stack, depth - 1), stack);
    if (stack->traits & TRAIT_WORKSPACE)
        stack->traits &= ~(uint64_t)TRAIT_USES_WEIGHT;
    find_anchor(catalog, stack);
}
