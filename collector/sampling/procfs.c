#include "sampling/procfs.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "internal/clock.h"
#include "util/files.h"
#include "util/text.h"

/* Fields of /proc/PID/stat, numbered as proc(5) does. */
enum stat_field {
    STAT_PARENT = 4,
    STAT_CHILDREN_FAULTS = 11,
    STAT_USER_TICKS = 14,
    STAT_SYSTEM_TICKS = 15,
    STAT_THREADS = 20,
    STAT_START = 22,
};

/* The caller frees the text, which is empty if the file can't be read. */
static char *read_of(int pid, const char *name)
{
    AUTO_FREE char *path = alloc_printf("/proc/%d/%s", pid, name);
    byte_vector text = {0};

    file_read(path, 16384, &text);
    return text.items;
}

static bool parse_status(char *text, struct process_status *status)
{
    char *at = strrchr(text, ')'); /* the name before it may hold anything */
    uint64_t fields[STAT_START + 1] = {0};

    if (!at || strlen(at) < 4)
        return false;
    char state = at[2];
    at += 3;
    for (int field = STAT_PARENT; field <= STAT_START; field++)
        fields[field] = strtoull(at, &at, 10);
    *status = (struct process_status){(int)fields[STAT_PARENT], fields[STAT_START],
                                      (fields[STAT_USER_TICKS] + fields[STAT_SYSTEM_TICKS]) *
                                          (SECOND_NS / (uint64_t)sysconf(_SC_CLK_TCK)),
                                      fields[STAT_CHILDREN_FAULTS] != 0};
    return (state != 'Z' && state != 'X') || fields[STAT_THREADS] > 1;
}

bool procfs_status(int pid, struct process_status *status)
{
    AUTO_FREE char *text = read_of(pid, "stat");
    return parse_status(text, status);
}

bool procfs_is_gone(int pid)
{
    AUTO_FREE char *text = read_of(pid, "stat");

    return *text ? !parse_status(text, &(struct process_status){0})
                 : kill(pid, 0) != 0 && errno == ESRCH;
}

uint64_t procfs_field(const char *text, const char *name)
{
    for (const char *line = text; line; line = strchr(line, '\n'), line = line ? line + 1 : NULL)
        if (text_starts_with(line, name))
            return strtoull(line + strlen(name), NULL, 10);
    return UNKNOWN;
}

static uint64_t bytes_of(const char *text, const char *name)
{
    uint64_t kibibytes = procfs_field(text, name);
    return kibibytes == UNKNOWN ? UNKNOWN : kibibytes << 10;
}

bool procfs_sample(int pid, bool with_pss, struct record *record)
{
    struct process_status status;

    if (!procfs_status(pid, &status))
        return false;
    AUTO_FREE char *memory = read_of(pid, "status");
    AUTO_FREE char *rollup = with_pss ? read_of(pid, "smaps_rollup") : NULL;
    *record = (struct record){RECORD_HOST_SAMPLE, .time_ns = clock_now_ns(),
                              .host = {bytes_of(memory, "VmRSS:"), bytes_of(rollup, "Pss:"),
                                       bytes_of(memory, "VmSize:"), bytes_of(memory, "VmHWM:"),
                                       status.cpu_ns}};
    return record->host.rss_bytes != UNKNOWN;
}
