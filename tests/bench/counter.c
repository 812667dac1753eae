/* counter.c: lets a job under Callgrind count the instructions of a few steps, and no others. */
#include <valgrind/callgrind.h>

void counter_start(void)
{
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_ZERO_STATS;
}

/* Writes the next numbered file. */
void counter_stop(void)
{
    CALLGRIND_DUMP_STATS;
    CALLGRIND_STOP_INSTRUMENTATION;
}
