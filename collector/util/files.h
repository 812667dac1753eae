/* files.h: small file-system chores. Those that return int give 0 or -errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "util/vector.h"

typedef VECTOR_OF(char *) name_list;

int file_write_all(int fd, const void *data, size_t size);

/* Reads up to `most` bytes, and keeps a NUL after them. Never blocks on a FIFO. */
int file_read(const char *path, size_t most, byte_vector *out);

/* The number that a small file such as sysfs's starts with, or UNKNOWN. */
uint64_t file_read_number(const char *path);

/* Has `write` fill a temporary file, then renames it to folder/name. */
int file_replace(const char *folder, const char *name,
                 void (*write)(FILE *out, const void *context), const void *context);

bool is_folder(const char *path);

/* Adds the paths of a folder's entries, sorted, less hidden ones. */
int folder_list(const char *folder, name_list *paths);
void name_list_free(name_list *names);

/* These two look at the folder's own files only. */
uint64_t folder_size(const char *folder);
void folder_remove(const char *folder);
