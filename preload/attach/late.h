/* late.h: hooks a process that was not started with us preloaded, by pointing its objects' slots at
 * our exports as the loader would have. */
#pragma once

/* Any thread, outside hooks. Covers the objects loaded so far; cheap if there are no new ones. */
void late_patch(void);
