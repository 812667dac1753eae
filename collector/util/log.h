/* log.h: one line on stderr, which for the collector is its log file. Any thread. */
#pragma once

void log_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
