#include "ledger/failures.h"

#include <signal.h>

#include "ledger/ledger.h"

#define MOST_OOM_SITES 256
#define MOST_FAILED_CALLS 64

static void oom_free(struct oom *oom)
{
    card_free(&oom->card);
    VECTOR_FREE(&oom->holdings);
}

void failures_free(struct failures *failures)
{
    VECTOR_EACH(oom, &failures->ooms)
        oom_free(oom);
    VECTOR_FREE(&failures->ooms);
    VECTOR_FREE(&failures->calls);
}

struct oom *failures_find(const struct failures *failures, uint64_t serial)
{
    VECTOR_EACH(oom, &failures->ooms)
        if (oom->facts.serial == serial)
            return oom;
    return NULL;
}

static void count_failed_call(struct failures *failures, const struct record *record)
{
    VECTOR_EACH(call, &failures->calls) {
        if (call->device == record->device && call->error == record->failure.error &&
            call->stack == record->stack) {
            call->size_bytes = record->failure.size_bytes;
            call->count++;
            return;
        }
    }
    if (failures->calls.count < MOST_FAILED_CALLS)
        *VECTOR_ADD(&failures->calls) = (struct failed_call){
            record->device, record->failure.error, record->stack, record->failure.size_bytes, 1};
}

static struct oom *entry_for(struct ledger *ledger, const struct record *record)
{
    struct failures *failures = &ledger->failures;
    uint64_t site = catalog_site_key(&ledger->catalog, record->stack);

    VECTOR_EACH(oom, &failures->ooms)
        if (oom->facts.device == record->device &&
            catalog_site_key(&ledger->catalog, oom->facts.stack) == site)
            return oom;
    if (failures->ooms.count >= MOST_OOM_SITES) { /* the first and the newest matter most */
        oom_free(&failures->ooms.items[1]);
        VECTOR_REMOVE(&failures->ooms, 1);
    }
    struct oom *oom = VECTOR_ADD(&failures->ooms);
    oom->facts.serial = ++failures->counts.last_serial;
    oom->facts.device = record->device;
    oom->facts.first_ns = record->time_ns;
    return oom;
}

static void add_oom(struct ledger *ledger, const struct record *record, enum oom_reporter reporter)
{
    struct failures *failures = &ledger->failures;
    struct device *device = ledger_device(ledger, record->device);
    struct oom *previous = failures_latest(failures);

    if (previous)
        previous->facts.outcome = OUTCOME_CAUGHT;
    struct oom *oom = entry_for(ledger, record);
    failures->counts.latest_serial = oom->facts.serial;
    failures->counts.ooms++;
    oom->facts.count++;
    oom->facts.reporter = reporter;
    oom->facts.requested_bytes = record->failure.size_bytes;
    oom->facts.free_bytes = record->failure.free_bytes;
    oom->facts.stack = record->stack;
    oom->facts.time_ns = record->time_ns;
    oom->facts.allocations_before = device->facts.allocations;
    oom->facts.outcome = OUTCOME_UNDECIDED;
    card_copy(&oom->card, &device->now);
    oom->card.figures.time_ns = record->time_ns;
    tally_list(&device->allocated, MOMENT_NOW, &oom->holdings);
}

void failures_apply(struct ledger *ledger, const struct record *record)
{
    if (record->failure.error != ERROR_OUT_OF_MEMORY) {
        count_failed_call(&ledger->failures, record);
        return;
    }

    struct device *device = ledger_device(ledger, record->device);
    device_note_memory(device, record->failure.total_bytes, record->failure.free_bytes);
    if (record->flags & FLAG_FRAMEWORK)
        add_oom(ledger, record, REPORTER_FRAMEWORK);
    else if (record->failure.size_bytes != UNKNOWN /* nobody retries a context */ &&
             reservations_is_for_cache(&ledger->catalog, record, record->failure.memory))
        device->facts.retries++; /* the framework flushes, tries again, and says if that fails */
    else
        add_oom(ledger, record, REPORTER_DRIVER);
}

static bool has_allocated_since(struct ledger *ledger, const struct oom *oom)
{
    return ledger_device(ledger, oom->facts.device)->facts.allocations >
           oom->facts.allocations_before;
}

/* A `finally` block may allocate on the way out, but then the traceback still names the OOM's line.
 */
static bool explains(struct ledger *ledger, const struct oom *oom, const struct record *exception)
{
    bool is_host = DEVICE_KIND(oom->facts.device) == DEVICE_CPU;

    return is_host == (exception->device != 0) &&
           (!has_allocated_since(ledger, oom) ||
            catalog_site_key(&ledger->catalog, oom->facts.stack) ==
                catalog_site_key(&ledger->catalog, exception->stack));
}

void failures_apply_exception(struct ledger *ledger, const struct record *record)
{
    const struct oom *latest = failures_latest(&ledger->failures);
    struct record failure = *record;

    ledger->process.exception_is_oom = latest && explains(ledger, latest, record);
    if (ledger->process.exception_is_oom || !(record->flags & FLAG_FRAMEWORK))
        return;
    /* The exception doesn't say which GPU, so take the one that was used last. */
    uint64_t used_ns = 0;
    VECTOR_EACH(device, &ledger->devices) {
        if (!record->device && DEVICE_IS_GPU(device->facts.id) &&
            device->now.figures.time_ns >= used_ns) {
            failure.device = (uint16_t)device->facts.id;
            used_ns = device->now.figures.time_ns;
        }
    }
    failure.failure.free_bytes = UNKNOWN;
    ledger->process.exception_is_oom = failure.device != 0;
    if (failure.device)
        add_oom(ledger, &failure, REPORTER_PYTHON);
}

/* The count is the whole cgroup's, so this is an inference: it rose just as the process vanished.
 */
static bool was_killed_for_memory(const struct ledger *ledger)
{
    const struct process *process = &ledger->process;

    /* A process that we only sample ends without a word even when all is well. */
    bool is_likely_victim =
        process->attached ||
        (process->rss_bytes != UNKNOWN && process->rss_bytes >= process->cgroup_limit_bytes / 4);

    return process->end_reason == END_GONE && process->exit_code == UNKNOWN &&
           (process->exit_signal == SIGKILL ||
            (process->exit_signal == UNKNOWN && is_likely_victim)) &&
           process->oom_kill_ns && process->now_ns - process->oom_kill_ns < 2 * SECOND_NS;
}

void failures_settle(struct ledger *ledger)
{
    const struct process *process = &ledger->process;

    if (was_killed_for_memory(ledger))
        add_oom(ledger,
                &(struct record){.device = DEVICE_ID(DEVICE_CPU, 0),
                                 .time_ns = process->now_ns,
                                 .failure = {.size_bytes = UNKNOWN, .free_bytes = UNKNOWN}},
                REPORTER_KERNEL);

    struct oom *oom = failures_latest(&ledger->failures);
    if (!oom)
        return;
    bool recovered = has_allocated_since(ledger, oom) && !process->exception_is_oom;
    /* A framework raises an error that we recognise. A library's may say anything. */
    recovered |= oom->facts.reporter == REPORTER_FRAMEWORK && process->exception_type &&
                 !process->exception_is_oom;
    if (recovered || process->exit_code == 0 || process->end_reason == END_EXEC)
        oom->facts.outcome = OUTCOME_CAUGHT;
    else if (ledger_ended_badly(ledger))
        oom->facts.outcome = OUTCOME_FATAL;
}
