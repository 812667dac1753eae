/* progress.h: tells a person on stderr that slow work is going on. */
#pragma once

/* Call often. Silent for the first second; then a line that updates on a terminal, and otherwise a
 * new one every ten seconds. Does nothing until a command has called progress_enable(). */
void progress_show(const char *what, double fraction);

/* Clears the line. Call before printing anything else. */
void progress_end(void);
void progress_enable(void);
