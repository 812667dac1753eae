/* intake.h: the draining thread. It serves the socket and empties the rings, and never waits on the
 * disk, on symbols or on a client. */
#pragma once

/* Returns when no process and no client is left, or soon after SIGTERM, having queued
 * MESSAGE_STOP. Closes `listen_fd`. */
void intake_run(int listen_fd);
