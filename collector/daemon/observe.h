/* observe.h: books what no hook sees: the host's memory, and who else is on a card. */
#pragma once

#include "daemon/tracked.h"

/* Reads the process's memory now, and books it at `time_ns`. */
void observe_host(struct tracked *tracked, uint64_t time_ns);

/* Books the count of the kernel's OOM kills, for a process that has just gone. */
void observe_cgroup(struct tracked *tracked, uint64_t time_ns);

/* Books the sampler's latest look at the cards, for every process. */
void observe_cards(struct collector *collector);

/* Waits briefly for a new look, and books it at `time_ns` for one process. */
void observe_cards_now(struct tracked *tracked, uint64_t time_ns);
