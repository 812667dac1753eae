#include "tui/journal.h"

#include "analysis/threshold.h"
#include "report/cleanup.h"
#include "report/tables.h"
#include "report/text.h"

#define RATE_NS (2 * SECOND_NS)

/* ---- Events */

/* Takes the text. */
static void add_note(struct tracker *tracker, const struct reading *reading, uint64_t wall_ns,
                     enum event_type type, char *text)
{
    struct event event = {
        wall_ns,      ++tracker->serial,    reading->allocated_bytes, reading->reserved_bytes,
        .text = text, .type = (uint8_t)type};

    event.pid = reading->ledger ? (uint32_t)reading->ledger->process.pid : 0;
    event.device = reading->device ? (uint16_t)reading->device->facts.id : HOST;
    tracker->alert_count += event_is_alert(&event);
    event_ring_add(&tracker->notes, event);
}

void journal_note(struct tracker *tracker, enum event_type type, const char *text)
{
    struct reading reading = {.allocated_bytes = UNKNOWN, .reserved_bytes = UNKNOWN};

    if (tracker->focus)
        reading = tracker_reading(tracker, tracker->focus);
    reading.ledger = NULL;
    add_note(tracker, &reading, clock_read_ns(CLOCK_REALTIME), type, alloc_printf("%s", text));
}

static void check_thresholds(struct tracker *tracker, struct track *track,
                             const struct reading *reading, uint64_t time_ns)
{
    double percent = reading_percent(reading);

    /* Tensors on the host count towards its RSS, which has a track of its own. */
    if (percent < 0 || (reading->device && !DEVICE_IS_GPU(track->device)))
        return;
    for (enum level level = 0; level < LEVELS; level++) {
        double threshold = tracker->thresholds[level];

        if (!threshold_is_crossed(&track->is_over[level], percent, threshold))
            continue;
        add_note(tracker, reading, ledger_wall_ns(reading->ledger, time_ns),
                 level == LEVEL_CRITICAL ? EVENT_CRITICAL : EVENT_WARNING,
                 alloc_printf("%s is %.1f%% full, over %g%%: %s of %s",
                              reading_name(track->device).text, percent, threshold,
                              text_size(reading->used_bytes).text,
                              text_size(reading->capacity_bytes).text));
    }
}

void journal_on_change(void *context, const struct ledger *ledger, const struct device *device,
                       const struct change *change)
{
    struct tracker *tracker = context;
    struct track *track = tracker_track(tracker, ledger, device->facts.id);
    struct reading reading = reading_of(ledger, device);
    int64_t allocated = (int64_t)change->allocated.bytes,
            reserved = (int64_t)change->reserved.bytes;

    enum event_type type = allocated ? (allocated > 0 ? EVENT_ALLOCATION : EVENT_DEALLOCATION)
                                     : (reserved > 0 ? EVENT_RESERVE : EVENT_RELEASE);

    if (!allocated && !reserved)
        return;
    event_ring_add(&track->changes,
                   (struct event){ledger_wall_ns(ledger, change->time_ns), ++tracker->serial,
                                  reading.allocated_bytes, reading.reserved_bytes, allocated,
                                  reserved, NULL, (uint32_t)change->stack, (uint32_t)track->pid,
                                  (uint16_t)track->device, type});
    if (change->time_ns > track->last_ns) {
        track->first_ns = track->first_ns ?: change->time_ns;
        track->byte_ns += (double)track->last_bytes * (double)(change->time_ns - track->last_ns);
        track->last_ns = change->time_ns;
    }
    track->last_bytes = reading.allocated_bytes;
    if (reserved)
        check_thresholds(tracker, track, &reading, change->time_ns);
}

static int compare_events(const void *a, const void *b)
{
    const struct event *left = *(const struct event *const *)a;
    const struct event *right = *(const struct event *const *)b;

    return COMPARE(left->wall_ns, right->wall_ns) ?: COMPARE(left->serial, right->serial);
}

event_list journal_events(const struct tracker *tracker)
{
    const struct track *focus = tracker->focus;
    event_list events = {0};

    if (!focus)
        return events;
    for (size_t at = 0; at < focus->changes.events.count; at++)
        *VECTOR_ADD(&events) = event_ring_at(&focus->changes, at);
    VECTOR_EACH(note, &tracker->notes.events)
        if (!note->pid || note->pid == focus->pid)
            *VECTOR_ADD(&events) = note;
    VECTOR_SORT(&events, compare_events);
    return events;
}

event_list journal_alerts(const struct tracker *tracker)
{
    event_list alerts = {0};

    VECTOR_EACH(note, &tracker->notes.events)
        if (event_is_alert(note))
            *VECTOR_ADD(&alerts) = note;
    VECTOR_SORT(&alerts, compare_events);
    return alerts;
}

/* ---- What the ledgers have learnt since the last look */

static void note_ooms(struct tracker *tracker, const struct ledger *ledger, struct track *process)
{
    VECTOR_EACH(oom, &ledger->failures.ooms) {
        if (oom->facts.time_ns <= process->last_oom_ns)
            continue;
        AUTO_FREE char *request = report_request(ledger, oom);
        struct reading reading = reading_of(ledger, ledger_find_device(ledger, oom->facts.device));

        reading.allocated_bytes = oom->card.figures.allocated_bytes;
        reading.reserved_bytes = oom->card.figures.reserved_bytes;
        add_note(
            tracker, &reading, ledger_wall_ns(ledger, oom->facts.time_ns), EVENT_ERROR,
            alloc_printf("%s out of memory: %s", text_device(oom->facts.device).text, request));
    }
    VECTOR_EACH(oom, &ledger->failures.ooms)
        if (oom->facts.time_ns > process->last_oom_ns)
            process->last_oom_ns = oom->facts.time_ns;
}

/* The collector's own alerts: of leaks, and of crossings before the events that we have seen. */
static void note_alerts(struct tracker *tracker, const struct ledger *ledger, struct track *process)
{
    for (; process->alerts_seen < ledger->alerts.count; process->alerts_seen++) {
        const struct alert *alert = &ledger->alerts.items[process->alerts_seen];
        struct reading reading = reading_of(ledger, ledger_find_device(ledger, alert->device));
        bool is_leak = alert->percent == UNKNOWN;

        if (!is_leak && alert->time_ns >=
                            (tracker_track(tracker, ledger, alert->device)->first_ns ?: UINT64_MAX))
            continue;
        reading.allocated_bytes = reading.reserved_bytes = UNKNOWN;
        add_note(tracker, &reading, ledger_wall_ns(ledger, alert->time_ns),
                 !is_leak && (double)alert->percent >= tracker->thresholds[LEVEL_CRITICAL]
                     ? EVENT_CRITICAL
                     : EVENT_WARNING,
                 alloc_printf("%s", ledger_text(ledger, alert->text)));
    }
}

/* A ledger keeps only the latest, and no time for it. */
static void note_cleanup(struct tracker *tracker, const struct member *member,
                         struct track *process)
{
    const struct ledger *ledger = member->ledger;

    if (ledger->process.cleanup.request == process->last_cleanup)
        return;
    struct reading reading = reading_of(ledger, reading_main_device(member));
    process->last_cleanup = ledger->process.cleanup.request;
    if (tracker->refreshed_ns)
        add_note(tracker, &reading, ledger_wall_ns(ledger, ledger->process.now_ns), EVENT_CLEANUP,
                 cleanup_describe(&ledger->process.cleanup));
}

static void note_ending(struct tracker *tracker, const struct member *member, struct track *process)
{
    const struct ledger *ledger = member->ledger;

    if (process->has_ended || !ledger->process.end_reason)
        return;
    struct reading reading = reading_of(ledger, reading_main_device(member));
    process->has_ended = true;
    if (ledger->process.end_reason == END_GONE && ledger_ended_badly(ledger) &&
        (ledger->devices.count || tracker->job.members.count == 1))
        add_note(
            tracker, &reading, ledger_wall_ns(ledger, ledger->process.now_ns), EVENT_ERROR,
            alloc_printf("%s: %s", ledger_label(ledger, "command"), table_ending(member).text));
}

/* Of a running job, over the last few seconds; otherwise over its whole run. */
static void update_rate(struct track *track, const struct member *member, uint64_t allocations)
{
    const struct process *process = &member->ledger->process;

    if (!member->is_running || !track->counted_ns) {
        track->counted = 0;
        track->counted_ns = process->start_ns;
    }
    if (process->now_ns <= track->counted_ns)
        return;
    uint64_t span_ns = process->now_ns - track->counted_ns;
    if (span_ns < RATE_NS && track->counted_ns != process->start_ns)
        return;
    track->allocations_per_second = (double)(allocations - track->counted) * 1e9 / (double)span_ns;
    track->counted = allocations;
    track->counted_ns = process->now_ns;
}

void journal_look_at(struct tracker *tracker, const struct member *member)
{
    const struct ledger *ledger = member->ledger;
    struct track *process = tracker_track(tracker, ledger, HOST);
    struct reading host = reading_of(ledger, NULL);

    note_alerts(tracker, ledger, process);
    note_ooms(tracker, ledger, process);
    note_cleanup(tracker, member, process);
    note_ending(tracker, member, process);
    VECTOR_EACH(device, &ledger->devices) {
        struct track *track = tracker_track(tracker, ledger, device->facts.id);
        struct reading reading = reading_of(ledger, device);

        if (member->own_dump && !track->changes.total)
            event_ring_load_dump(&track->changes, member, track->device, &tracker->serial);
        update_rate(track, member, device->facts.allocations);
        if (member->is_running) /* other processes fill a card too */
            check_thresholds(tracker, track, &reading, ledger->process.now_ns);
    }
    if (member->is_running)
        check_thresholds(tracker, process, &host, ledger->process.now_ns);
}
