#include "util/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/text.h"

void log_error(const char *format, ...)
{
    char line[4096], safe[2 * sizeof line];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_escape(safe, sizeof safe, line, ESCAPE_CONTROLS);
    fprintf(stderr, "gpumemprof: %s\n", safe);
}
