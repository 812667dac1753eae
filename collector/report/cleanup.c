#include "report/cleanup.h"

#include "util/text.h"

static const struct {
    const char *name, *reason;
} outcomes[CLEANUP_OUTCOMES] = {
    [CLEANUP_PENDING] = {"pending", "has not run yet: it waits for the job's next allocation, for "
                                    "the GIL, or for a graph capture to end"},
    [CLEANUP_DONE] = {"done", ""},
    [CLEANUP_NO_PYTORCH] = {"no_pytorch", "did not run: the process has no PyTorch under Python"},
    [CLEANUP_FAILED] = {"failed", "failed: PyTorch raised an error, or no thread could start"},
    [CLEANUP_EXITING] = {"exiting", "did not run: the process is ending"},
};

static uint64_t outcome_of(const struct cleanup_result *result)
{
    return result->outcome < CLEANUP_OUTCOMES ? result->outcome : CLEANUP_FAILED;
}

char *cleanup_describe(const struct cleanup_result *result)
{
    const char *kind = result->is_aggressive ? "aggressive" : "standard";

    if (result->outcome == CLEANUP_DONE)
        return alloc_printf("%s cleanup freed %s.", kind, text_size(result->freed_bytes).text);
    return alloc_printf("%s cleanup %s.", kind, outcomes[outcome_of(result)].reason);
}

void cleanup_add_result(cJSON *out, const struct cleanup_result *result)
{
    AUTO_FREE char *text = cleanup_describe(result);

    json_number(out, "request", result->request);
    json_bool(out, "aggressive", result->is_aggressive != 0);
    json_text(out, "outcome", outcomes[outcome_of(result)].name);
    json_number(out, "freed_bytes", result->freed_bytes);
    json_text(out, "text", text);
}

void cleanup_add_totals(cJSON *out, const struct process *process)
{
    cJSON *totals = json_object(out, "cleanups");

    json_number(totals, "count", process->cleanups);
    json_number(totals, "freed_bytes", process->cleanup_freed_bytes);
    if (process->cleanup.request)
        cleanup_add_result(json_object(totals, "latest"), &process->cleanup);
    else
        json_null(totals, "latest");
}
