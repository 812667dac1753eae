/* report.c: `gpumemprof report`. */
#include <getopt.h>

#include "analysis/load.h"
#include "cli/commands.h"
#include "internal/run.h"
#include "report/json.h"
#include "report/text.h"
#include "util/log.h"

static const char usage[] =
    "Usage: gpumemprof report [options] [PATH...]\n\n"
    "Says where the memory went. Each PATH is a run folder, a recording or a dump; several are\n"
    "merged, such as one from each host. The default is the newest run here.\n\n"
    "  --json      print JSON instead\n"
    "  --blocks    with --json: add every live block and its stack\n"
    "  --stacks    print each line's whole stack, native frames too\n"
    "  --top N     list N lines for each device (default: 8)\n"
    "  --pid N     only this process\n"
    "  --rank N    only this rank\n"
    "  --replay    rebuild the figures from every event, not from the last checkpoint\n";

struct request {
    bool as_json, with_blocks;
    uint64_t pid, rank;
    enum read_mode mode;
    struct page page;
};

static bool read_number(const char *flag, uint64_t *number)
{
    static const struct option_row whole = {.type = OPTION_TYPE_COUNT, .most = INT32_MAX};

    if (option_parse(&whole, optarg, number))
        return true;
    log_error("--%s must be a whole number, not \"%s\".", flag, optarg);
    return false;
}

/* Returns -1 to go on, else the exit status. */
static int read_options(int argc, char **argv, struct request *request)
{
    static const struct option flags[] = {
        {"json", 0, NULL, 'j'}, {"blocks", 0, NULL, 'b'}, {"stacks", 0, NULL, 's'},
        {"top", 1, NULL, 't'},  {"pid", 1, NULL, 'p'},    {"rank", 1, NULL, 'r'},
        {"help", 0, NULL, 'h'}, {"replay", 0, NULL, 'e'}, {0}};
    uint64_t top = request->page.top;

    for (int option, index = 0; (option = getopt_long(argc, argv, ":h", flags, &index)) != -1;) {
        uint64_t *number = option == 't'   ? &top
                           : option == 'p' ? &request->pid
                           : option == 'r' ? &request->rank
                                           : NULL;

        if (option == 'h')
            return fputs(usage, stdout) < 0;
        if (option == '?' || option == ':')
            return usage_error("gpumemprof report", option, argv);
        if (number && !read_number(flags[index].name, number))
            return EXIT_USAGE;
        request->as_json |= option == 'j';
        request->with_blocks |= option == 'b';
        request->page.with_stacks |= option == 's';
        request->mode = option == 'e' ? READ_EVERY_EVENT : request->mode;
    }
    request->page.top = (unsigned)top;
    if (request->with_blocks && !request->as_json) {
        log_error("--blocks goes with --json. For text, use --stacks.");
        return EXIT_USAGE;
    }
    return -1;
}

static bool is_wanted(const struct member *member, const void *context)
{
    const struct request *request = context;

    return (request->pid == UNKNOWN || request->pid == member->ledger->process.pid) &&
           (request->rank == UNKNOWN || request->rank == ledger_rank(member->ledger));
}

/* Returns an error, or NULL. */
static char *load(struct job *job, char **paths, const struct request *request)
{
    AUTO_FREE char *newest = *paths ? NULL : job_find_newest();
    char *error = newest ? job_load(job, newest, request->mode) : NULL;

    if (!*paths && !newest)
        return alloc_printf("there is no run in this folder or in " RUNS_FOLDER "/. Name one, or "
                            "record one with `gpumemprof-run COMMAND`.");
    for (; *paths && !error; paths++)
        error = job_load(job, *paths, request->mode);
    return error;
}

int command_report(int argc, char **argv)
{
    struct request request = {.pid = UNKNOWN, .rank = UNKNOWN, .page = page_for_stream(stdout)};
    struct job job = {0};
    int status = read_options(argc, argv, &request);

    if (status >= 0)
        return status;
    AUTO_FREE char *error = load(&job, argv + optind, &request);
    struct job wanted = job_select(&job, is_wanted, &request);
    if (!error && !wanted.members.count)
        error = alloc_printf("no process has that pid or rank. Without --pid and --rank, the "
                             "report lists them all.");
    if (error)
        log_error("%s", error);
    else if (request.as_json)
        json_print(stdout, report_json(&wanted, request.with_blocks));
    else
        report_text(&request.page, &wanted);
    VECTOR_FREE(&wanted.members);
    job_free(&job);
    return error ? EXIT_ERROR : EXIT_FINE;
}
