/* tensorflow.c: `gpumemprof tf`, which tfmemprof calls. */
#include "cli/commands.h"
#include "cli/watch_flags.h"
#include "util/log.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *help;
} verbs[] = {
    {"info", command_info, "describe this host and its GPUs"},
    {"monitor", command_monitor, "sample memory at intervals"},
    {"track", command_track, "the same with alerts and events, until it is stopped"},
    {"analyze", command_analyze, "look for leaks and wasted memory in saved results or a run"},
    {"diagnose", command_diagnose, "save a bundle for a bug report"},
};

static void print_usage(FILE *out)
{
    fputs("Usage: tfmemprof COMMAND [options]\n\n"
          "Watches memory with the flags and the JSON, in MB, that TensorFlow's users know.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        fprintf(out, "  %-8s  %s\n", verbs[i].name, verbs[i].help);
    fputs("\n`tfmemprof COMMAND --help` lists a command's options.\n", out);
}

int command_tensorflow(int argc, char **argv)
{
    /* Older scripts pass it. There is no more to say with it than without. */
    int first =
        argc > 1 && (strcmp(argv[1], "-v") == 0 || strcmp(argv[1], "--verbose") == 0) ? 2 : 1;

    if (argc <= first) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    watch_flags_use_tensorflow();
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (strcmp(argv[first], verbs[i].name) == 0)
            return verbs[i].run(argc - first, argv + first);
    if (strcmp(argv[first], "--help") == 0 || strcmp(argv[first], "-h") == 0 ||
        strcmp(argv[first], "help") == 0) {
        print_usage(stdout);
        return EXIT_FINE;
    }
    if (strcmp(argv[first], "--version") == 0) {
        puts("tfmemprof " VERSION);
        return EXIT_FINE;
    }
    log_error("%s is not a command. See `tfmemprof --help`.", argv[first]);
    return EXIT_USAGE;
}
