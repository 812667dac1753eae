#include "analysis/load.h"

#include "daemon/ask.h"
#include "internal/run.h"
#include "recording/format.h"
#include "util/text.h"

static void member_free(struct member *member)
{
    replay_free(member->replay);
    ledger_free(member->ledger);
    free(member->ledger);
    free(member->run_folder);
    free(member->own_dump);
    free(member->damage);
}

void job_free(struct job *job)
{
    VECTOR_EACH(member, &job->members)
        member_free(member);
    VECTOR_FREE(&job->members);
    name_list_free(&job->problems);
}

/* The folder `levels` above an absolute path. The caller frees it. */
static char *ancestor(const char *path, int levels)
{
    char *folder = alloc_printf("%s", path);

    for (char *slash; levels-- && (slash = strrchr(folder, '/'));)
        *slash = 0;
    return folder;
}

/* The same recording may be named twice, as a copy or inside a folder that is named too. */
static struct member *find_twin(const struct job *job, const struct ledger *ledger)
{
    const struct process *process = &ledger->process;

    VECTOR_EACH(member, &job->members) {
        const struct process *other = &member->ledger->process;
        if (other->pid == process->pid && other->start_wall_ns == process->start_wall_ns &&
            other->start_ns == process->start_ns &&
            (!other->is_dump || !process->is_dump || other->now_ns == process->now_ns))
            return member;
    }
    return NULL;
}

static void catch_up(struct member *member)
{
    replay_finish(member->replay);
    free(member->damage);
    member->damage =
        replay_problem(member->replay) ? alloc_printf("%s", replay_problem(member->replay)) : NULL;
}

/* False if the job does not have this recording yet. */
static bool continue_recording(struct job *job, const name_list *segments)
{
    AUTO_FREE char *folder = ancestor(segments->items[0], 1);

    VECTOR_EACH(member, &job->members) {
        AUTO_FREE char *known = ancestor(replay_segments(member->replay)->items[0], 1);
        if (strcmp(known, folder) == 0) {
            replay_extend(member->replay, segments);
            catch_up(member);
            return true;
        }
    }
    return false;
}

static void add_recording(struct job *job, const name_list *segments, enum read_mode mode)
{
    if (continue_recording(job, segments))
        return;
    struct member member = {.ledger = alloc_zeroed(1, sizeof *member.ledger)};

    member.replay = replay_open(segments, mode, member.ledger);
    member.ledger->observer = job->observer;
    catch_up(&member);
    if (replay_status(member.replay) == READ_FAILED) {
        *VECTOR_ADD(&job->problems) = alloc_printf("%s", member.damage);
        member_free(&member);
        return;
    }
    member.run_folder = ancestor(segments->items[0], 3);
    if (member.ledger->process.is_dump)
        member.own_dump = ancestor(segments->items[0], 1);

    struct member *twin = find_twin(job, member.ledger);
    if (!twin) {
        *VECTOR_ADD(&job->members) = member;
    } else if (member.ledger->process.now_ns > twin->ledger->process.now_ns) {
        member_free(twin);
        *twin = member;
    } else {
        member_free(&member);
    }
}

/* Adds the folder's segments as one recording. False if it has none. */
static bool add_folder_of_segments(struct job *job, const char *folder, enum read_mode mode)
{
    name_list entries = {0}, segments = {0};

    folder_list(folder, &entries);
    VECTOR_EACH(entry, &entries)
        if (text_ends_with(*entry, SEGMENT_SUFFIX) && !is_folder(*entry))
            *VECTOR_ADD(&segments) = *entry;
    bool found = segments.count > 0;
    if (found)
        add_recording(job, &segments, mode);
    VECTOR_FREE(&segments);
    name_list_free(&entries);
    return found;
}

static void note_missing(struct job *job, const char *folder, bool is_live)
{
    const char *name = text_basename(folder);

    if (text_starts_with(name, UNRECORDED_PREFIX))
        *VECTOR_ADD(&job->problems) =
            alloc_printf("Process %s allocated, but ran unrecorded. It said why on its stderr.",
                         name + strlen(UNRECORDED_PREFIX));
    else if (!is_live)
        *VECTOR_ADD(&job->problems) = alloc_printf(
            "%s is empty, so that process is missing. Was the disk full? See collector.log.",
            folder);
}

static bool add_each_subfolder(struct job *job, const char *parent, const char *name, bool is_live,
                               enum read_mode mode)
{
    AUTO_FREE char *folder = alloc_printf("%s%s", parent, name);
    name_list entries = {0};
    bool found = false;

    folder_list(folder, &entries);
    VECTOR_EACH(entry, &entries) {
        if (add_folder_of_segments(job, *entry, mode))
            found = true;
        else if (strcmp(name, "/" RECORDINGS_FOLDER) == 0 && is_folder(*entry))
            note_missing(job, *entry, is_live);
    }
    name_list_free(&entries);
    return found;
}

/* A launcher may start ranks one after another, each with a run id of its own. */
static bool is_rerun_of(const struct ledger *later, const struct ledger *ledger)
{
    return *ledger_label(later, "run") && ledger_rank(later) == ledger_rank(ledger);
}

/* Each host has a run id of its own, so runs are told apart by time: one is earlier if all of it
 * was over when its host's newest process began. */
static void mark_earlier_runs(struct job *job, const char *folder)
{
    VECTOR_EACH(member, &job->members) {
        const struct ledger *ledger = member->ledger;
        uint64_t over_ns = 0, newest_ns = 0;

        if (strcmp(member->run_folder, folder) != 0)
            continue;
        VECTOR_EACH(peer, &job->members) {
            const struct ledger *other = peer->ledger;
            uint64_t last_ns =
                peer->is_running ? UINT64_MAX : ledger_wall_ns(other, other->process.now_ns);

            if (strcmp(peer->run_folder, folder) != 0 || !ledger_same_host(ledger, other))
                continue;
            if (strcmp(ledger_label(ledger, "run"), ledger_label(other, "run")) == 0)
                over_ns = last_ns > over_ns ? last_ns : over_ns;
            else if (other->process.start_wall_ns > newest_ns && is_rerun_of(other, ledger))
                newest_ns = other->process.start_wall_ns;
        }
        member->is_earlier = over_ns < newest_ns;
    }
}

static void mark_running(struct member *member, const cJSON *status)
{
    const struct process *process = &member->ledger->process;
    const cJSON *pid;

    member->is_running = false;
    cJSON_ArrayForEach(pid, cJSON_GetObjectItemCaseSensitive(status, "running"))
        member->is_running |=
            pid->valuedouble == (double)process->pid && !process->end_reason &&
            strcmp(json_get_text(status, "host"), ledger_text(member->ledger, process->host)) == 0;
    if (member->is_running) { /* a chunk may be half written */
        free(member->damage);
        member->damage = NULL;
    }
}

static void note_unwritten(struct job *job, const char *folder, const cJSON *status)
{
    const cJSON *pid;

    cJSON_ArrayForEach(pid, cJSON_GetObjectItemCaseSensitive(status, "unwritten"))
        *VECTOR_ADD(&job->problems) =
            alloc_printf("The latest events of process %d cannot be written. Make room in %s, and "
                         "see its collector.log.",
                         pid->valueint, folder);
}

static bool add_run_with(struct job *job, const char *folder, const cJSON *status,
                         enum read_mode mode)
{
    bool found = add_each_subfolder(job, folder, "/" RECORDINGS_FOLDER, status != NULL, mode) ||
                 add_each_subfolder(job, folder, "/" DUMPS_FOLDER, status != NULL, mode);

    VECTOR_EACH(member, &job->members)
        if (strcmp(member->run_folder, folder) == 0)
            mark_running(member, status);
    mark_earlier_runs(job, folder);
    note_unwritten(job, folder, status);
    return found;
}

static bool add_run(struct job *job, const char *folder, enum read_mode mode)
{
    cJSON *status = ask_collector(folder, "status");
    bool found = add_run_with(job, folder, status, mode);

    cJSON_Delete(status);
    return found;
}

static bool is_run_folder(const char *folder)
{
    AUTO_FREE char *recordings = alloc_printf("%s/" RECORDINGS_FOLDER, folder);
    return is_folder(recordings);
}

/* A folder of run folders, such as one copied from each host. */
static bool add_runs_inside(struct job *job, const char *folder, enum read_mode mode)
{
    name_list entries = {0};
    bool found = false;

    folder_list(folder, &entries);
    VECTOR_EACH(entry, &entries)
        found |= is_run_folder(*entry) && add_run(job, *entry, mode);
    name_list_free(&entries);
    return found;
}

char *job_load(struct job *job, const char *path, enum read_mode mode)
{
    AUTO_FREE char *real = realpath(path, NULL);
    size_t members_before = job->members.count, problems_before = job->problems.count;

    if (!real || access(real, R_OK) != 0)
        return alloc_printf("cannot read %s: %s. Give a run folder, a recording or a dump.", path,
                            strerror(errno));
    if (!is_folder(real))
        add_recording(job, &(name_list){&real, 1, 1}, mode);
    else if (!add_run(job, real, mode) && !add_folder_of_segments(job, real, mode) &&
             !add_each_subfolder(job, real, "", false, mode) && !add_runs_inside(job, real, mode) &&
             job->problems.count == problems_before)
        return alloc_printf(
            "%s holds no recording or dump. Give the folder that gpumemprof-run's -o "
            "or GPUMEMPROF_OUT named; a job that never allocates records nothing.",
            path);
    if (job->members.count == members_before && job->problems.count > problems_before)
        return alloc_printf("%s", job->problems.items[problems_before]);
    job_sort(job);
    return NULL;
}

void job_refresh(struct job *job, const char *path)
{
    name_list_free(&job->problems);
    free(job_load(job, path, READ_FROM_LAST_CHECKPOINT));
}

void job_refresh_with(struct job *job, const char *folder, const cJSON *status)
{
    name_list_free(&job->problems);
    add_run_with(job, folder, status, READ_FROM_LAST_CHECKPOINT);
    job_sort(job);
}

char *job_find_newest(void)
{
    name_list candidates = {0};
    struct timespec newest_time = {0};
    char *newest = NULL;

    *VECTOR_ADD(&candidates) = alloc_printf(".");
    folder_list(".", &candidates);
    folder_list(RUNS_FOLDER, &candidates);
    VECTOR_EACH(folder, &candidates) {
        AUTO_FREE char *recordings = alloc_printf("%s/" RECORDINGS_FOLDER, *folder);
        struct stat status;
        if (stat(recordings, &status) == 0 && S_ISDIR(status.st_mode) &&
            (COMPARE(status.st_mtim.tv_sec, newest_time.tv_sec)
                 ?: COMPARE(status.st_mtim.tv_nsec, newest_time.tv_nsec)) >= 0) {
            newest = *folder;
            newest_time = status.st_mtim;
        }
    }
    newest = newest ? alloc_printf("%s", newest) : NULL;
    name_list_free(&candidates);
    return newest;
}
