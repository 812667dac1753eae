/* errors.h: the errors that the simulator gives. The driver, the runtime and HIP number them alike.
 * X(driver's name, runtime's name, HIP's name, text) */
#pragma once

#define SIMGPU_ERRORS(X)                                                                         \
    X(INVALID_VALUE, InvalidValue, InvalidValue, "invalid argument")                             \
    X(OUT_OF_MEMORY, MemoryAllocation, OutOfMemory, "out of memory")                             \
    X(NOT_INITIALIZED, InitializationError, NotInitialized, "initialization error")              \
    X(NO_DEVICE, NoDevice, NoDevice, "no simulated device is visible")                           \
    X(INVALID_DEVICE, InvalidDevice, InvalidDevice, "invalid device ordinal")                    \
    X(INVALID_CONTEXT, DeviceUninitialized, InvalidContext, "invalid device context")            \
    X(INVALID_HANDLE, InvalidResourceHandle, InvalidHandle, "invalid resource handle")           \
    X(ILLEGAL_STATE, IllegalState, IllegalState, "not allowed in the present state")             \
    X(NOT_FOUND, SymbolNotFound, NotFound, "not found")                                          \
    X(CONTEXT_IS_DESTROYED, ContextIsDestroyed, ContextIsDestroyed, "context is destroyed")      \
    X(HOST_MEMORY_ALREADY_REGISTERED, HostMemoryAlreadyRegistered, HostMemoryAlreadyRegistered,  \
      "host memory is already registered")                                                       \
    X(HOST_MEMORY_NOT_REGISTERED, HostMemoryNotRegistered, HostMemoryNotRegistered,              \
      "host memory is not registered")                                                           \
    X(NOT_SUPPORTED, NotSupported, NotSupported, "operation not supported by the simulated GPU") \
    X(STREAM_CAPTURE_UNSUPPORTED, StreamCaptureUnsupported, StreamCaptureUnsupported,            \
      "operation not permitted when stream is capturing")                                        \
    X(STREAM_CAPTURE_INVALIDATED, StreamCaptureInvalidated, StreamCaptureInvalidated,            \
      "an earlier error spoiled the capture")                                                    \
    X(STREAM_CAPTURE_MERGE, StreamCaptureMerge, StreamCaptureMerge, "two captures would merge")  \
    X(STREAM_CAPTURE_UNMATCHED, StreamCaptureUnmatched, StreamCaptureUnmatched,                  \
      "the capture began in another stream")                                                     \
    X(STREAM_CAPTURE_IMPLICIT, StreamCaptureImplicit, StreamCaptureImplicit,                     \
      "the legacy stream would depend on a capture")                                             \
    X(STREAM_CAPTURE_WRONG_THREAD, StreamCaptureWrongThread, StreamCaptureWrongThread,           \
      "the capture began in another thread")

struct simgpu_error {
    unsigned code;
    const char *name, *text;
};

/* Searches a table that ends with success. Callers print the answer unchecked, so even a code
 * that we never give has one. */
static inline const struct simgpu_error *simgpu_error_find(const struct simgpu_error *row,
                                                           unsigned code)
{
    static const struct simgpu_error unknown = {999, "unknown error", "unknown error"};
    while (row->code && row->code != code)
        row++;
    return row->code == code ? row : &unknown;
}
