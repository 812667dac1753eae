/* Stream capture and the graphs that it makes. */
#include "runtime.h"

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    return BOUND(cuStreamBeginCapture_v2(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamBeginCapture_ptsz(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    return BOUND(cuStreamBeginCapture_v2_ptsz(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *out)
{
    return BOUND(cuStreamEndCapture(stream, out));
}

cudaError_t cudaStreamEndCapture_ptsz(cudaStream_t stream, cudaGraph_t *out)
{
    return BOUND(cuStreamEndCapture_ptsz(stream, out));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    return BOUND(cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status));
}

cudaError_t cudaStreamIsCapturing_ptsz(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    return BOUND(cuStreamIsCapturing_ptsz(stream, (CUstreamCaptureStatus *)status));
}

cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                        unsigned long long *id, cudaGraph_t *graph,
                                        const cudaGraphNode_t **dependencies, size_t *count)
{
    return BOUND(cuStreamGetCaptureInfo_v2(stream, (CUstreamCaptureStatus *)status,
                                           (cuuint64_t *)id, graph, dependencies, count));
}

#if CUDART_VERSION < 12030
typedef struct edge_data cudaGraphEdgeData;
#endif

cudaError_t cudaStreamGetCaptureInfo_v3(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                        unsigned long long *id, cudaGraph_t *graph,
                                        const cudaGraphNode_t **dependencies,
                                        const cudaGraphEdgeData **edges, size_t *count)
{
    if (edges)
        *edges = NULL;
    return cudaStreamGetCaptureInfo_v2(stream, status, id, graph, dependencies, count);
}
SIMGPU_ALIAS(cudaStreamGetCaptureInfo, cudaStreamGetCaptureInfo_v3); /* its name in CUDA 13 */

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
    return STARTED(cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode));
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count)
{
    return STARTED(cuGraphGetNodes(graph, nodes, count));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *out, cudaGraph_t graph,
                                          unsigned long long flags)
{
    return BOUND(cuGraphInstantiateWithFlags(out, graph, flags));
}
SIMGPU_ALIAS(cudaGraphInstantiate, cudaGraphInstantiateWithFlags);

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream)
{
    return BOUND(cuGraphLaunch(graph, stream));
}
SIMGPU_ALIAS(cudaGraphLaunch_ptsz, cudaGraphLaunch);

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    return STARTED(cuGraphDestroy(graph));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph)
{
    return STARTED(cuGraphExecDestroy(graph));
}

cudaError_t cudaDeviceGraphMemTrim(int device)
{
    return STARTED(cuDeviceGraphMemTrim(device));
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, enum cudaGraphMemAttributeType attribute,
                                           void *out)
{
    return STARTED(cuDeviceGetGraphMemAttribute(device, (CUgraphMem_attribute)attribute, out));
}

cudaError_t cudaDeviceSetGraphMemAttribute(int device, enum cudaGraphMemAttributeType attribute,
                                           void *value)
{
    return STARTED(cuDeviceSetGraphMemAttribute(device, (CUgraphMem_attribute)attribute, value));
}
