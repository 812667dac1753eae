/* formats.h: the writers that export_formats lists. */
#pragma once

#include "export/export.h"

char *export_html(FILE *out, const struct export_request *request);
/* Errors that several of them give. */
#define EXPORT_NO_STACKS                                                                         \
    "no process allocated through a call that gpumemprof sees, so there are no stacks. For the " \
    "sampled RSS, export csv or chrome."
#define EXPORT_NO_OOM                                                                            \
    "nothing ran out of memory on these devices. Choose --at peak or --at end, or name the one " \
    "that did with --device."

char *export_chrome(FILE *out, const struct export_request *request);
char *export_snapshot(FILE *out, const struct export_request *request);
char *export_pprof(FILE *out, const struct export_request *request);
char *export_folded(FILE *out, const struct export_request *request);
char *export_csv(FILE *out, const struct export_request *request);
char *export_json(FILE *out, const struct export_request *request);
char *export_telemetry(FILE *out, const struct export_request *request);
char *export_png(FILE *out, const struct export_request *request);
