/* intake.h: the draining thread. It serves the socket and empties the rings, and never waits on the
 * disk, on symbols or on a client. */
#pragma once

/* Returns when no process and no client is left, or soon after SIGTERM, having queued
 * MESSAGE_STOP. `listen_fd` stays open: a late client waits until we have exited, and so until
 * everything is on disk. */
void intake_run(int listen_fd);
