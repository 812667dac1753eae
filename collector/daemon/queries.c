#include "daemon/queries.h"

#include <unistd.h>

#include "daemon/ask.h"
#include "daemon/dumper.h"
#include "report/json.h"

/* Once this is answered, the run folder holds everything so far. */
static void answer_status(struct collector *collector, cJSON *answer)
{
    json_number(answer, "pid", (uint64_t)getpid());
    json_text(answer, "host", collector->host);
    json_text(answer, "folder", collector->folder);

    cJSON *running = json_array(answer, "running"), *commands = json_array(answer, "commands");
    VECTOR_EACH(tracked, &collector->processes) {
        tracked_flush(*tracked);
        json_number(running, NULL, (uint64_t)(*tracked)->pid);
        json_text(commands, NULL, ledger_label(&(*tracked)->ledger, "command"));
    }
}

static void answer_report(const struct collector *collector, const cJSON *request, cJSON *answer)
{
    struct job job = collector_job(collector, NULL);

    json_add(answer, "report",
             report_json(&job, cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(request, "blocks"))));
    VECTOR_FREE(&job.members);
}

void queries_answer(struct collector *collector, const cJSON *request, int fd)
{
    const char *query = json_get_text(request, "query");
    bool is_status = strcmp(query, "status") == 0 || strcmp(query, "ended") == 0;
    bool is_report = strcmp(query, "report") == 0;
    cJSON *answer = json_object(NULL, NULL);

    json_bool(answer, "ok", is_status || is_report);
    if (is_status)
        answer_status(collector, answer);
    else if (is_report)
        answer_report(collector, request, answer);
    else
        json_text(answer, "error", "no such query: ask for status or report");

    AUTO_FREE char *line = ask_line(answer);
    if (fd >= 0) {
        file_write_all(fd, line, strlen(line)); /* the socket has a timeout */
        close(fd);
    }
}
