/* terminal.h: the only part of the dashboard that calls ncurses. */
#pragma once

#include "tui/dashboard.h"

/* Runs until the user quits or a signal asks us to, and restores the terminal. Returns that signal,
 * or 0; or -1, having said why the terminal can't be used. */
int terminal_run(struct dashboard *dashboard);
