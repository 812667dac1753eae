/* exports.h: looks a name up in one loaded object's dynamic symbol table. */
#pragma once

#include "loader/objects.h"

/* As the loader would: an unversioned definition satisfies any version. NULL if there is none. */
void *exports_find(const struct object *object, const struct wanted *wanted);

/* Whether the object names the library at `path` among those that it needs. */
bool exports_needs(const struct object *object, const char *path);

/* Visits each slot through which `object` calls a function that `provider` defines. */
void exports_each_slot(const struct object *object, const struct object *provider,
                       void (*visit)(const struct object *object, const char *name, void **slot,
                                     void *provided));
