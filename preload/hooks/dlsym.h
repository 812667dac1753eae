/* dlsym.h: the real dlsym, for our own look-ups. */
#pragma once

void *dlsym_unhooked(void *handle, const char *name);
