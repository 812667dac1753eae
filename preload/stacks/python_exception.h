/* python_exception.h: the exception that ended the program. It decides whether an OOM was fatal,
 * and
 * may tell of one that no hook saw, such as NumPy's. */
#pragma once

/* With the GIL, at exit. May leave a Python error set. */
void python_report_uncaught_exception(void);
