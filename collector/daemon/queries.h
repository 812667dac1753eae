/* queries.h: answers questions about the running processes. */
#pragma once

#include "daemon/tracked.h"
#include "util/json.h"

/* Writes one line to `fd`, and closes it. */
void queries_answer(struct collector *collector, const cJSON *request, int fd);
