#include "daemon/queries.h"

#include <unistd.h>

#include "daemon/ask.h"
#include "daemon/dumper.h"
#include "report/json.h"
#include "util/text.h"

/* Once this is answered, the run folder holds everything so far. */
static const char *answer_status(struct collector *collector, const cJSON *request, cJSON *answer)
{
    (void)request;
    json_number(answer, "pid", (uint64_t)getpid());
    json_text(answer, "host", collector->host);
    json_text(answer, "folder", collector->folder);

    cJSON *running = json_array(answer, "running"), *commands = json_array(answer, "commands");
    VECTOR_EACH(tracked, &collector->processes) {
        tracked_flush(*tracked);
        json_number(running, NULL, (uint64_t)(*tracked)->pid);
        json_text(commands, NULL, ledger_label(&(*tracked)->ledger, "command"));
    }
    return NULL;
}

static const char *answer_report(struct collector *collector, const cJSON *request, cJSON *answer)
{
    struct job job = collector_job(collector, NULL);

    json_add(answer, "report",
             report_json(&job, cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(request, "blocks"))));
    VECTOR_FREE(&job.members);
    return NULL;
}

#define NO_SUCH_PROCESS "this collector records no process with that pid"

static struct tracked *process_in(const struct collector *collector, const cJSON *request)
{
    uint64_t pid = json_get_number(request, "pid");
    return pid <= INT32_MAX ? tracked_find(collector, (int)pid) : NULL;
}

static const char *answer_levels(struct collector *collector, const cJSON *request, cJSON *answer)
{
    const struct tracked *tracked = process_in(collector, request);

    if (!tracked)
        return NO_SUCH_PROCESS;
    json_number(answer, "lost_events", tracked->ledger.process.lost_events);
    cJSON *devices = json_array(answer, "devices");
    VECTOR_EACH(device, &tracked->ledger.devices) {
        cJSON *out = json_object(devices, NULL);
        json_text(out, "device", text_device(device->facts.id).text);
        json_number(out, "capacity_bytes", device->now.figures.total_bytes);
        json_number(out, "outside_bytes", device->now.figures.outside_bytes);
        json_number(out, "live_bytes", device->allocated.total.bytes);
        json_number(out, "reserved_bytes", device->reserved.total.bytes);
        json_number(out, "peak_allocated_bytes", device->allocated.total.peak_bytes);
        json_number(out, "peak_reserved_bytes", device->reserved.total.peak_bytes);
        json_number(out, "allocations", device->facts.allocations);
        json_number(out, "frees", device->facts.frees);
        json_number(out, "step", device->steps.state.number);
    }
    return NULL;
}

static const char *answer_regions(struct collector *collector, const cJSON *request, cJSON *answer)
{
    struct tracked *tracked = process_in(collector, request);

    if (!tracked)
        return NO_SUCH_PROCESS;
    results_hand_over(&tracked->results, answer);
    return NULL;
}

/* Each returns NULL, or an error. */
static const struct {
    const char *name;
    const char *(*answer)(struct collector *collector, const cJSON *request, cJSON *answer);
} queries[] = {
    {"status", answer_status}, {"ended", answer_status},    {"report", answer_report},
    {"levels", answer_levels}, {"regions", answer_regions},
};

void queries_answer(struct collector *collector, const cJSON *request, int fd)
{
    const char *error = "no such query: docs/formats.md lists them";
    cJSON *answer = json_object(NULL, NULL);

    json_bool(answer, "ok", true);
    for (size_t at = 0; at < COUNT_OF(queries); at++)
        if (strcmp(json_get_text(request, "query"), queries[at].name) == 0)
            error = queries[at].answer(collector, request, answer);
    if (error) {
        cJSON_ReplaceItemInObject(answer, "ok", cJSON_CreateFalse());
        json_text(answer, "error", error);
    }

    AUTO_FREE char *line = ask_line(answer);
    if (fd >= 0) {
        file_write_all(fd, line, strlen(line)); /* the socket has a timeout */
        close(fd);
    }
}
