#include "stacks/python_exit.h"

#include "attach/session.h"
#include "loader/objects.h"

#define METHOD_WITHOUT_ARGUMENTS 4
#define MOST_CHAINED_EXCEPTIONS 8

struct method_definition {
    const char *name;
    void *(*function)(void *self, void *arguments);
    int flags;
    const char *doc;
};

/* All from the stable ABI. Only the first may be called without the GIL. */
#define PYTHON_CALLS(X)                                                              \
    X(int, Py_AddPendingCall, (int (*)(void *), void *))                             \
    X(void *, PyImport_ImportModule, (const char *))                                 \
    X(void *, PyCFunction_NewEx, (const struct method_definition *, void *, void *)) \
    X(void *, PyObject_CallMethod, (void *, const char *, const char *, ...))        \
    X(void *, PySys_GetObject, (const char *))                                       \
    X(void *, PyException_GetContext, (void *))                                      \
    X(void *, PyObject_Str, (void *))                                                \
    X(const char *, PyUnicode_AsUTF8AndSize, (void *, ssize_t *))                    \
    X(int, PyObject_IsInstance, (void *, void *))                                    \
    X(void *, PyBool_FromLong, (long))                                               \
    X(void, PyErr_Clear, (void))                                                     \
    X(void, Py_IncRef, (void *))                                                     \
    X(void, Py_DecRef, (void *))

#define AS_POINTER(type, name, parameters) type(*name) parameters; /* NOLINT(*-parentheses) */
static struct {
    PYTHON_CALLS(AS_POINTER)
    int (*is_finalizing)(void);
    void **base_exception;
} python;

static const struct python_layout *layout;

/* Both sequentially consistent: a walker sees `finalizer`, or the finalizer sees the walker. */
static _Atomic int walkers;
static struct guest_thread *_Atomic finalizer;

bool python_walk_begin(void)
{
    atomic_fetch_add(&walkers, 1);
    const struct guest_thread *thread = atomic_load(&finalizer);

    /* The finalizing thread may still run other atexit callbacks, and they may allocate. */
    if (likely(!thread || thread == &guest) && likely(!python.is_finalizing()))
        return true;
    python_walk_end();
    return false;
}

void python_walk_end(void)
{
    atomic_fetch_sub(&walkers, 1);
}

void python_exit_after_fork_in_child(void)
{
    atomic_store(&walkers, 0);
}

static const char *type_name(const void *object)
{
    return python_pointer_at(python_pointer_at(object, layout->object_type), layout->type_name);
}

static bool is_about_memory(const char *type, const char *message)
{
    static const char *const signs[] = {"out of memory", "ALLOC_FAILED", "can't allocate memory",
                                        "cudaErrorMemoryAllocation", "RESOURCE_EXHAUSTED"};

    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        if (strcasestr(message, signs[i]))
            return true;
    return strstr(type, "MemoryError") || strstr(type, "ResourceExhausted");
}

/* Other messages may hold anything, so only one about memory is kept. */
static bool report_if_about_memory(void *exception)
{
    void *text = python.PyObject_Str(exception);
    const char *message = text ? python.PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    bool found = is_about_memory(type_name(exception), message ? message : "");

    if (found)
        session_emit_texts(&(struct record){.kind = RECORD_EXCEPTION, .flags = FLAG_OUT_OF_MEMORY},
                           type_name(exception), message ? message : "");
    python.PyErr_Clear();
    python.Py_DecRef(text);
    return found;
}

static void report_uncaught_exception(void)
{
    void *uncaught = python.PySys_GetObject("last_value"), *exception = uncaught;
    bool found = false;

    if (!uncaught || python.PyObject_IsInstance(uncaught, *python.base_exception) != 1)
        return;
    python.Py_IncRef(exception);
    for (int depth = 0; exception && !found && depth < MOST_CHAINED_EXCEPTIONS; depth++) {
        found = report_if_about_memory(exception);
        void *context = python.PyException_GetContext(exception);
        python.Py_DecRef(exception);
        exception = context;
    }
    python.Py_DecRef(exception);
    if (!found)
        session_emit_texts(&(struct record){.kind = RECORD_EXCEPTION}, type_name(uncaught), "");
}

static void *at_python_exit(void *self, void *arguments)
{
    uint64_t deadline_ns = clock_now_ns() + 5 * SECOND_NS;

    (void)self, (void)arguments;
    atomic_store(&finalizer, &guest);
    while (atomic_load(&walkers) > 0 && clock_now_ns() < deadline_ns)
        clock_sleep_ns(50 * MICROSECOND_NS);
    if (session_recording())
        report_uncaught_exception();
    python.PyErr_Clear();
    return python.PyBool_FromLong(0);
}

/* The main thread runs this with the GIL, at the latest just before the atexit callbacks. */
static int register_callback(void *unused)
{
    static const struct method_definition callback = {"gpumemprof_exit", at_python_exit,
                                                      METHOD_WITHOUT_ARGUMENTS, NULL};
    void *module = python.PyImport_ImportModule("atexit");
    void *function = module ? python.PyCFunction_NewEx(&callback, NULL, NULL) : NULL;

    (void)unused;
    if (function)
        python.Py_DecRef(python.PyObject_CallMethod(module, "register", "O", function));
    python.Py_DecRef(function);
    python.Py_DecRef(module);
    python.PyErr_Clear();
    return 0;
}

static void *find(const char *name)
{
    return objects_find(&(struct wanted){.name = name});
}

bool python_exit_watch(const struct python_layout *known_layout)
{
    int missing = 0;

#define AS_LOOKUP(type, name, parameters) missing += !(python.name = find(#name));
    PYTHON_CALLS(AS_LOOKUP)
    python.is_finalizing = find(known_layout->minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    python.base_exception = (void **)find("PyExc_BaseException");
    layout = known_layout;
    if (missing || !python.is_finalizing || !python.base_exception)
        return false;
    python.Py_AddPendingCall(register_callback, NULL);
    return true;
}
