/* bookkeeper.h: the thread that acts on the queue's messages. */
#pragma once

/* A thread's entry point, given the run folder. Returns after MESSAGE_STOP, with every recording
 * closed. */
void *bookkeeper_run(void *folder);
