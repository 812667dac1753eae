#include "tui/tracker.h"

#include "analysis/load.h"
#include "daemon/ask.h"
#include "internal/client.h"
#include "report/cleanup.h"
#include "report/tables.h"
#include "report/text.h"

#define REFRESH_NS (400 * MILLISECOND_NS)
#define STALL_NS (3 * SECOND_NS)
#define RATE_NS (2 * SECOND_NS)

/* As in the collector: usage must fall this far below a threshold before a crossing counts again.
 */
#define REARM_PERCENT 5

/* ---- Tracks */

static bool is_of(const struct track *track, const struct ledger *ledger)
{
    return track->pid == ledger->process.pid && track->start_ns == ledger->process.start_ns;
}

static struct track *track_of(struct tracker *tracker, const struct ledger *ledger, uint64_t device)
{
    if (tracker->latest && tracker->latest->device == device && is_of(tracker->latest, ledger))
        return tracker->latest;
    VECTOR_EACH(track, &tracker->tracks)
        if ((*track)->device == device && is_of(*track, ledger))
            return tracker->latest = *track;
    tracker->latest = *VECTOR_ADD(&tracker->tracks) = alloc_zeroed(1, sizeof(struct track));
    *tracker->latest = (struct track){ledger->process.pid, ledger->process.start_ns, device};
    return tracker->latest;
}

const struct member *tracker_member(const struct tracker *tracker, const struct track *track)
{
    VECTOR_EACH(member, &tracker->job.members)
        if (is_of(track, member->ledger))
            return member;
    abort(); /* a job never loses a member */
}

struct reading tracker_reading(const struct tracker *tracker, const struct track *track)
{
    const struct ledger *ledger = tracker_member(tracker, track)->ledger;
    return reading_of(ledger, ledger_find_device(ledger, track->device));
}

uint64_t track_average_bytes(const struct track *track, const struct ledger *ledger)
{
    if (!track->first_ns || ledger->process.now_ns <= track->first_ns)
        return UNKNOWN;
    double since_last =
        (double)track->last_bytes * (double)(ledger->process.now_ns - track->last_ns);
    return (uint64_t)((track->byte_ns + since_last) /
                      (double)(ledger->process.now_ns - track->first_ns));
}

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

static void note_for_job(struct tracker *tracker, enum event_type type, const char *text)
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

        if (percent + REARM_PERCENT < threshold)
            track->is_over[level] = false;
        if (percent < threshold || track->is_over[level])
            continue;
        track->is_over[level] = true;
        add_note(tracker, reading, ledger_wall_ns(reading->ledger, time_ns),
                 level == LEVEL_CRITICAL ? EVENT_CRITICAL : EVENT_WARNING,
                 alloc_printf("%s is %.1f%% full, over %g%%: %s of %s",
                              reading_name(track->device).text, percent, threshold,
                              text_size(reading->used_bytes).text,
                              text_size(reading->capacity_bytes).text));
    }
}

static void on_change(void *context, const struct ledger *ledger, const struct device *device,
                      const struct change *change)
{
    struct tracker *tracker = context;
    struct track *track = track_of(tracker, ledger, device->facts.id);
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

event_list tracker_events(const struct tracker *tracker)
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

event_list tracker_alerts(const struct tracker *tracker)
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

        if (!is_leak &&
            alert->time_ns >= (track_of(tracker, ledger, alert->device)->first_ns ?: UINT64_MAX))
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

static void look_at(struct tracker *tracker, const struct member *member)
{
    const struct ledger *ledger = member->ledger;
    struct track *process = track_of(tracker, ledger, HOST);
    struct reading host = reading_of(ledger, NULL);

    note_alerts(tracker, ledger, process);
    note_ooms(tracker, ledger, process);
    note_cleanup(tracker, member, process);
    note_ending(tracker, member, process);
    VECTOR_EACH(device, &ledger->devices) {
        struct track *track = track_of(tracker, ledger, device->facts.id);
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

/* ---- The focus */

static void focus_on(struct tracker *tracker, const struct member *member)
{
    const struct device *device = reading_main_device(member);
    tracker->focus = track_of(tracker, member->ledger, device ? device->facts.id : HOST);
}

/* Ranks overtake one another all the time, so only news moves it off a GPU. */
static void update_focus(struct tracker *tracker)
{
    const struct member *best = job_focus(&tracker->job);

    if (!best || tracker->is_focus_chosen)
        return;
    if (!tracker->focus || !DEVICE_IS_GPU(tracker->focus->device) || member_main_oom(best) ||
        tracker_member(tracker, tracker->focus)->is_earlier)
        focus_on(tracker, best);
}

void tracker_focus_next(struct tracker *tracker)
{
    if (!tracker->focus)
        return;
    const struct job *job = &tracker->job;
    const struct member *member = tracker_member(tracker, tracker->focus);
    const struct ledger *ledger = member->ledger;
    const struct device *device = ledger_find_device(ledger, tracker->focus->device);

    if (device) {
        device = device + 1 < ledger->devices.items + ledger->devices.count ? device + 1 : NULL;
    } else {
        size_t next = (size_t)(member - job->members.items + 1) % job->members.count;
        ledger = job->members.items[next].ledger;
        device = ledger->devices.count ? ledger->devices.items : NULL;
    }
    tracker->focus = track_of(tracker, ledger, device ? device->facts.id : HOST);
    tracker->is_focus_chosen = true;
}

void tracker_focus_pid(struct tracker *tracker, uint64_t pid)
{
    VECTOR_EACH(member, &tracker->job.members) {
        /* A launcher's pid stands for its job. */
        if (member->ledger->process.pid == pid && member->is_running &&
            member->ledger->devices.count) {
            focus_on(tracker, member);
            tracker->is_focus_chosen = true;
        }
    }
}

/* ---- Following */

static void look_at_all(struct tracker *tracker)
{
    VECTOR_EACH(member, &tracker->job.members)
        look_at(tracker, member);
    update_focus(tracker);
}

static void catch_up(struct tracker *tracker)
{
    job_refresh(&tracker->job, tracker->path);
    look_at_all(tracker);

    uint64_t now_ns = clock_now_ns();
    if (tracker->is_tracking)
        tracker->tracked_ns += now_ns - tracker->refreshed_ns;
    tracker->refreshed_ns = now_ns;
}

static bool has_collector(const char *path)
{
    int fd = is_folder(path) ? client_connect(path, SECOND_NS) : -1;
    return fd >= 0 && close(fd) == 0;
}

void tracker_close(struct tracker *tracker)
{
    VECTOR_EACH(track, &tracker->tracks) {
        event_ring_free(&(*track)->changes);
        free(*track);
    }
    VECTOR_FREE(&tracker->tracks);
    event_ring_free(&tracker->notes);
    question_drop(&tracker->status);
    job_free(&tracker->job);
    free(tracker->path);
    *tracker = (struct tracker){.thresholds = {tracker->thresholds[0], tracker->thresholds[1]}};
}

char *tracker_open(struct tracker *tracker, const char *path, const double thresholds[LEVELS])
{
    *tracker = (struct tracker){.job.observer = {.changed = on_change, .context = tracker},
                                .thresholds = {thresholds[0], thresholds[1]},
                                .is_live = has_collector(path)};
    char *error = job_load(&tracker->job, path, READ_FROM_LAST_CHECKPOINT);

    if (error && !tracker->is_live) { /* a live one may have nothing on disk yet */
        tracker_close(tracker);
        return error;
    }
    free(error);
    tracker->path = realpath(path, NULL) ?: alloc_printf("%s", path);
    look_at_all(tracker);
    return NULL;
}

void tracker_replace(struct tracker *tracker, const struct tracker *other)
{
    tracker_close(tracker);
    *tracker = *other;
    tracker->job.observer.context = tracker;
    VECTOR_EACH(member, &tracker->job.members)
        member->ledger->observer = tracker->job.observer;
}

bool tracker_start(struct tracker *tracker)
{
    if (!tracker->is_live || tracker->is_tracking)
        return tracker->is_live;
    tracker->is_tracking = true;
    tracker->refreshed_ns = clock_now_ns();
    note_for_job(tracker, EVENT_START, "tracking started");
    return true;
}

static bool answers_soon(struct tracker *tracker)
{
    cJSON *answer;

    if (!tracker->status.is_open &&
        !question_ask(&tracker->status, tracker->path, ask_request("status")))
        return true;
    while (!question_poll(&tracker->status, &answer)) {
        if (clock_now_ns() - tracker->status.asked_ns > STALL_NS)
            return false;
        clock_sleep_ns(MILLISECOND_NS);
    }
    cJSON_Delete(answer);
    return true;
}

void tracker_stop(struct tracker *tracker)
{
    if (!tracker->is_tracking)
        return;
    /* Whatever has happened up to now belongs to what was tracked. */
    if (tracker->is_live && answers_soon(tracker))
        catch_up(tracker);
    question_drop(&tracker->status);
    tracker->is_tracking = false;
    note_for_job(tracker, EVENT_STOP,
                 tracker->is_live ? "tracking stopped" : "the recording ended");
}

/* job_refresh() waits for the collector, so it is called only when that has just answered. */
void tracker_refresh(struct tracker *tracker)
{
    if (!tracker->path || tracker->status.is_open)
        return;
    tracker->is_live = is_folder(tracker->path) &&
                       question_ask(&tracker->status, tracker->path, ask_request("status"));
    if (tracker->is_live)
        return;
    catch_up(tracker);
    tracker_stop(tracker);
}

bool tracker_poll(struct tracker *tracker)
{
    cJSON *answer;

    if (question_poll(&tracker->status, &answer)) {
        cJSON_Delete(answer);
        catch_up(tracker);
        return true;
    }
    if (!tracker->is_tracking || tracker->status.is_open ||
        clock_now_ns() - tracker->refreshed_ns < REFRESH_NS)
        return false;
    tracker_refresh(tracker);
    return !tracker->is_tracking;
}

bool tracker_is_stalled(const struct tracker *tracker)
{
    return tracker->status.is_open && clock_now_ns() - tracker->status.asked_ns > STALL_NS;
}

void tracker_set_thresholds(struct tracker *tracker, const double thresholds[LEVELS])
{
    for (enum level level = 0; level < LEVELS; level++) {
        if (thresholds[level] == tracker->thresholds[level])
            continue;
        tracker->thresholds[level] = thresholds[level];
        VECTOR_EACH(track, &tracker->tracks)
            (*track)->is_over[level] = false;
    }
    look_at_all(tracker);
}
