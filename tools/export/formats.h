/* formats.h: the writers that export_formats lists. */
#pragma once

#include "export/export.h"

char *export_html(FILE *out, const struct export_request *request);
char *export_csv(FILE *out, const struct export_request *request);
char *export_json(FILE *out, const struct export_request *request);
char *export_telemetry(FILE *out, const struct export_request *request);
char *export_png(FILE *out, const struct export_request *request);
