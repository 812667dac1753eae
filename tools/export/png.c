/* png.c: has the Python package draw the plot. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "export/formats.h"
#include "util/text.h"

#define MOST_MESSAGE_BYTES 65536
#define MOST_PICTURE_BYTES (256 << 20)

/* Ours, with the package that was built or installed with this program first in PYTHONPATH. */
static name_list make_environment(void)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *package = program
                                  ? alloc_printf("%.*s../lib/gpumemprof/python",
                                                 (int)(text_basename(program) - program), program)
                                  : NULL;
    bool has_package = package && is_folder(package);
    const char *others = getenv("PYTHONPATH") ?: "";
    name_list environment = {0};

    for (char **entry = environ; *entry; entry++)
        if (!has_package || !text_starts_with(*entry, "PYTHONPATH="))
            *VECTOR_ADD(&environment) = alloc_printf("%s", *entry);
    if (has_package)
        *VECTOR_ADD(&environment) =
            alloc_printf("PYTHONPATH=%s%s%s", package, *others ? ":" : "", others);
    /* Or a script of the user's in this folder could stand in for a module of Python's. */
    *VECTOR_ADD(&environment) = alloc_printf("PYTHONSAFEPATH=1");
    VECTOR_ADD(&environment);
    return environment;
}

/* A whole run is named as it was given, so that a live one is known to be running. */
static void add_inputs(name_list *arguments, const struct export_request *request)
{
    const struct job *job = request->job;

    if (request->paths && *request->paths &&
        (!job->whole || job->whole->members.count == job->members.count)) {
        for (char *const *path = request->paths; *path; path++)
            *VECTOR_ADD(arguments) = alloc_printf("%s%s", **path == '-' ? "./" : "", *path);
        return;
    }
    VECTOR_EACH(member, &job->members) {
        const name_list *segments = replay_segments(member->replay);
        const char *first = segments->items[0];
        size_t length =
            segments->count == 1 ? strlen(first) : (size_t)(text_basename(first) - first);

        *VECTOR_ADD(arguments) = must_succeed(strndup(first, length));
    }
}

/* Returns the wait status, or -errno. Whatever it prints goes to `messages_fd`. */
static int run(char **arguments, int messages_fd)
{
    name_list environment = make_environment();
    posix_spawn_file_actions_t actions;
    int pid, status = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, messages_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, messages_fd, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    int error = posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environment.items);
    posix_spawn_file_actions_destroy(&actions);
    name_list_free(&environment);
    if (error)
        return -error;
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 ? -errno : status;
}

static char *explain_failure(const char *python, int messages_fd)
{
    AUTO_FREE char *text = alloc_zeroed(MOST_MESSAGE_BYTES + 1, 1);
    off_t end = lseek(messages_fd, 0, SEEK_END);
    ssize_t size = pread(messages_fd, text, MOST_MESSAGE_BYTES,
                         end > MOST_MESSAGE_BYTES ? end - MOST_MESSAGE_BYTES : 0);

    while (size > 0 && strchr("\n.", text[size - 1]))
        text[--size] = 0;
    const char *newline = strrchr(text, '\n'), *last_line = newline ? newline + 1 : text;
    if (strstr(last_line, "matplotlib"))
        return alloc_printf(
            "a PNG needs matplotlib, which %s lacks. Run `%s -m pip install matplotlib`, "
            "or name another Python in GPUMEMPROF_PYTHON.",
            python, python);
    return alloc_printf("%s could not draw the plot: %s. Name a Python that has gpumemprof and "
                        "matplotlib in GPUMEMPROF_PYTHON, or export html.",
                        python, *last_line ? last_line : "it gave no reason");
}

static char *draw(FILE *out, const struct export_request *request, const char *picture_path,
                  int messages_fd)
{
    const char *chosen = getenv("GPUMEMPROF_PYTHON"),
               *python = chosen && *chosen ? chosen : "python3";
    const char *const words[] = {python, "-m", "gpumemprof.plot", "--output", picture_path};
    name_list arguments = {0};
    byte_vector picture = {0};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        *VECTOR_ADD(&arguments) = alloc_printf("%s", words[i]);
    add_inputs(&arguments, request);
    VECTOR_ADD(&arguments);
    int status = run(arguments.items, messages_fd);
    name_list_free(&arguments);
    if (status < 0)
        return alloc_printf(
            "a PNG needs Python, but %s cannot be run: %s. Install it, name another "
            "in GPUMEMPROF_PYTHON, or export html.",
            python, strerror(-status));

    bool is_drawn =
        status == 0 && file_read(picture_path, MOST_PICTURE_BYTES, &picture) == 0 && picture.count;
    if (is_drawn)
        fwrite(picture.items, 1, picture.count, out);
    VECTOR_FREE(&picture);
    return is_drawn ? NULL : explain_failure(python, messages_fd);
}

char *export_png(FILE *out, const struct export_request *request)
{
    const char *chosen = getenv("TMPDIR"), *parent = chosen && *chosen ? chosen : "/tmp";
    AUTO_FREE char *folder = alloc_printf("%s/gpumemprof-XXXXXX", parent);

    if (!mkdtemp(folder))
        return alloc_printf("cannot make a folder in %s: %s. Name another in TMPDIR.", parent,
                            strerror(errno));

    AUTO_FREE char *picture_path = alloc_printf("%s/plot.png", folder);
    int messages_fd = memfd_create("messages", MFD_CLOEXEC);
    char *error = messages_fd < 0
                      ? alloc_printf("cannot start Python: %s. Close some files.", strerror(errno))
                      : draw(out, request, picture_path, messages_fd);

    if (messages_fd >= 0)
        close(messages_fd);
    folder_remove(folder);
    return error;
}
