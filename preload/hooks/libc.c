/* libc.c: the two things that libc does behind our back: leaving at once, and unloading code. */
#include <dlfcn.h>
#include <sys/syscall.h>

#include "attach/session.h"
#include "hooks/hook.h"
#include "stacks/unwinder.h"

/* Finding a function takes locks, and _exit may be called from a signal handler or after vfork. */
static void (*next_exit)(int status);

__attribute__((constructor)) static void find_exit(void)
{
    next_exit = real_get(&real_exit);
}

EXPORTED void _exit(int status) /* NOLINT(*-reserved-identifier,cert-dcl*) */
{
    session_exit(status);
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status) /* NOLINT(*-reserved-identifier,cert-dcl*) */
{
    _exit(status);
}

EXPORTED int dlclose(void *handle)
{
    int (*real)(void *) = real_get(&real_dlclose);
    uint64_t unloaded_before = objects_unload_count();
    int result = real(handle);

    if (objects_unload_count() != unloaded_before) {
        unwinder_forget();
        atomic_fetch_add(&guest_generation, 1);
    }
    return result;
}
