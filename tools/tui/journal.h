/* journal.h: turns what a tracker's ledgers book into events and alerts. Thresholds are checked at
 * every reservation, so no spike is missed between two screens. */
#pragma once

#include "tui/tracker.h"

/* A ledger's observer, whose context is the tracker. */
void journal_on_change(void *context, const struct ledger *ledger, const struct device *device,
                       const struct change *change);

/* Logs what else the process's ledger has learnt since the last call. */
void journal_look_at(struct tracker *tracker, const struct member *member);

/* Logs something that happens now, to the whole job. */
void journal_note(struct tracker *tracker, enum event_type type, const char *text);

/* The focus's changes and its process's notes, oldest first. The caller frees the list. */
typedef VECTOR_OF(const struct event *) event_list;
event_list journal_events(const struct tracker *tracker);

/* The same for the alerts of every process. */
event_list journal_alerts(const struct tracker *tracker);
