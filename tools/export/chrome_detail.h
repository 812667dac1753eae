/* chrome_detail.h: keeps a trace small enough to open, however long the run. */
#pragma once

#include "export/chrome_marks.h"

/* Counts what the tracks would hold, and sets how much of it they keep. Tells the user if that is
 * not all. */
void chrome_choose_detail(struct tracks *tracks, const struct export_request *request);
