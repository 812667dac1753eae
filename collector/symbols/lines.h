/* lines.h: files, lines and inlined functions, from DWARF. */
#pragma once

#include <libelf.h>
#include <stdbool.h>

#include "symbols/symbols.h"

struct lines;

/* Borrows `elf`. NULL if it has no DWARF. */
struct lines *lines_open(Elf *elf);
void lines_close(struct lines *lines);

/* As symbols_locate(). False, with nothing added, if the DWARF doesn't cover `offset`. */
bool lines_locate(struct lines *lines, uint64_t offset, location_list *locations);
