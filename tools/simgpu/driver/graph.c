/* A graph is one opaque node, with the most that its allocation nodes hold at once. A device's
 * graphs share one reserve, which grows at a launch and stays until it is trimmed. */
#include "driver.h"

static uint64_t high_bytes[SIMGPU_MAX_CARDS];

static CUresult find(const void *handle, enum object_kind kind, struct graph **out)
{
    *out = object_find(handle, kind);
    REQUIRE(*out && (*out)->finished);
    return CUDA_SUCCESS;
}

static CUresult destroy(const void *handle, enum object_kind kind)
{
    ENTER();
    struct graph *graph;
    TRY(find(handle, kind, &graph));
    object_delete(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    return destroy(graph, OBJECT_GRAPH);
}

CUresult cuGraphExecDestroy(CUgraphExec graph)
{
    return destroy(graph, OBJECT_GRAPH_EXEC);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    ENTER();
    REQUIRE(count && object_find(graph, OBJECT_GRAPH));
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i == 0 ? (CUgraphNode)graph : NULL;
    *count = !nodes || *count;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph handle, unsigned long long flags)
{
    ENTER();
    struct graph *graph;
    (void)flags;
    REQUIRE(out);
    TRY(find(handle, OBJECT_GRAPH, &graph));

    struct graph *copy = object_new(OBJECT_GRAPH_EXEC, sizeof *copy, NULL);
    if (!copy)
        return CUDA_ERROR_OUT_OF_MEMORY;
    copy->device = graph->device;
    copy->peak_bytes = graph->peak_bytes;
    copy->finished = true;
    *out = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream)
{
    ENTER();
    struct context *context;
    struct graph *graph;
    TRY(stream_context(stream, &context));
    TRY(find(handle, OBJECT_GRAPH_EXEC, &graph));

    uint64_t reserved = books_balance(graph->device, ACCOUNT_GRAPHS);
    if (graph->peak_bytes > reserved)
        TRY(books_take(graph->device, ACCOUNT_GRAPHS, graph->peak_bytes - reserved));
    if (graph->peak_bytes > high_bytes[graph->device])
        high_bytes[graph->device] = graph->peak_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGraphMemTrim(CUdevice device)
{
    ENTER();
    TRY(device_check(device));
    books_give(device, ACCOUNT_GRAPHS, books_balance(device, ACCOUNT_GRAPHS));
    return CUDA_SUCCESS;
}

static bool is_high_mark(CUgraphMem_attribute attribute)
{
    return attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH ||
           attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH;
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *out)
{
    ENTER();
    TRY(device_check(device));
    REQUIRE(out && attribute <= CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH);
    *(cuuint64_t *)out =
        is_high_mark(attribute) ? high_bytes[device] : books_balance(device, ACCOUNT_GRAPHS);
    return CUDA_SUCCESS;
}

CUresult cuDeviceSetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *value)
{
    ENTER();
    TRY(device_check(device));
    REQUIRE(is_high_mark(attribute) && value && !*(cuuint64_t *)value);
    high_bytes[device] = books_balance(device, ACCOUNT_GRAPHS);
    return CUDA_SUCCESS;
}
