/* python_code.h: reads lines and names out of a code object, without the GIL. */
#pragma once

#include <stddef.h>

#include "stacks/python_layout.h"

/* The line of the instruction `offset` bytes into the bytecode, or 0 if it has none. */
int python_code_line(const struct python_layout *layout, const char *code, ptrdiff_t offset);

/* Copies a str as NUL-terminated UTF-8, cut to fit. Returns the bytes used, the NUL included. */
size_t python_text_copy(const struct python_layout *layout, const char *text, char *out,
                        size_t size);
