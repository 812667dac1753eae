/* emulate ROOT PROGRAM [ARGUMENT...]: runs an aarch64 program under QEMU, with ROOT's libraries.
 *
 * LD_PRELOAD names aarch64 libraries, which are for the program and not for QEMU. This is linked
 * statically so that no loader of the host's sees the variable before it has been moved. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const char *preload = getenv("LD_PRELOAD");
    char *setting;

    if (argc < 3) {
        fputs("Usage: emulate ROOT PROGRAM [ARGUMENT...]\n", stderr);
        return 2;
    }
    if (preload) {
        if (asprintf(&setting, "LD_PRELOAD=%s", preload) < 0)
            return 1;
        setenv("QEMU_SET_ENV", setting, 1);
        free(setting);
        unsetenv("LD_PRELOAD");
    }
    setenv("QEMU_LD_PREFIX", argv[1], 1);
    /* The default model emulates pointer authentication's real cipher, which is very slow. */
    setenv("QEMU_CPU", "neoverse-n1", 0);
    /* QEMU keeps a record of each page, so mapping terabytes must fail rather than take hours. */
    setenv("QEMU_RESERVED_VA", "256G", 0);
    argv[1] = "qemu-aarch64";
    execvp(argv[1], argv + 1);
    perror("cannot run qemu-aarch64 (tools/setup aarch64 installs it)");
    return 127;
}
