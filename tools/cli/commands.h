/* commands.h: the subcommands of `gpumemprof`. Each gets its own name as argv[0]. */
#pragma once

#define VERSION "0.1.0"

enum exit_status {
    EXIT_FINE = 0,
    EXIT_ERROR = 1,
    EXIT_USAGE = 2,
    EXIT_FINDINGS = 3,
};

int command_run(int argc, char **argv);
int command_report(int argc, char **argv);
int command_export(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_check(int argc, char **argv);
int command_top(int argc, char **argv);
int command_list(int argc, char **argv);
int command_info(int argc, char **argv);
int command_monitor(int argc, char **argv);
int command_track(int argc, char **argv);
int command_analyze(int argc, char **argv);
int command_diagnose(int argc, char **argv);
int command_tensorflow(int argc, char **argv);

/* A file of our installation, given its path below the prefix. The caller frees it. */
char *installed(const char *path);

/* For getopt_long's '?' and ':'. Says what was wrong, and returns EXIT_USAGE. */
int usage_error(const char *command, int option, char **argv);
