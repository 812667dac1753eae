/* report.c: `gpumemprof report`. */
#include <getopt.h>

#include "cli/commands.h"
#include "cli/inputs.h"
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
        if (number && !inputs_number(flags[index].name, optarg, number))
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

int command_report(int argc, char **argv)
{
    struct request request = {.pid = UNKNOWN, .rank = UNKNOWN, .page = page_for_stream(stdout)};
    struct job job = {0}, wanted;
    int status = read_options(argc, argv, &request);

    if (status >= 0)
        return status;
    bool is_loaded = inputs_load(&job, &wanted, argv + optind, request.mode,
                                 (struct selection){request.pid, request.rank});
    if (is_loaded && request.as_json)
        json_print(stdout, report_json(&wanted, request.with_blocks));
    else if (is_loaded)
        report_text(&request.page, &wanted);
    VECTOR_FREE(&wanted.members);
    job_free(&job);
    return is_loaded ? EXIT_FINE : EXIT_ERROR;
}
