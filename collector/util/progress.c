#include "util/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "internal/clock.h"

static uint64_t next_ns = UINT64_MAX;
static bool is_on_screen;

void progress_enable(void)
{
    next_ns = clock_now_ns() + SECOND_NS;
}

void progress_show(const char *what, double fraction)
{
    if (next_ns == UINT64_MAX || clock_now_ns() < next_ns)
        return;
    is_on_screen = isatty(STDERR_FILENO);
    next_ns = clock_now_ns() + (is_on_screen ? 100 * MILLISECOND_NS : 10 * SECOND_NS);
    fprintf(stderr, is_on_screen ? "\r\033[Kgpumemprof: %s %.0f%%" : "gpumemprof: %s %.0f%%\n",
            what, 100 * fraction);
}

void progress_end(void)
{
    if (is_on_screen)
        fputs("\r\033[K", stderr);
    is_on_screen = false;
}
