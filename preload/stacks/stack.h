/* stack.h: names the calling thread's stack, Python and native frames together.
 * Call these between guest_enter() and guest_leave(), while recording. */
#pragma once

#include <stdint.h>

/* The key of a stack that is defined in the ring, or 0. Native frames start at `caller`, the
 * return address of the hook. */
uint64_t stack_capture(const void *caller);

/* The key of the Python frames alone, with those of the backward() call that we work for. */
uint64_t stack_capture_python(void);

/* The key of a stack that has these Python frames and no others, or 0. */
uint64_t stack_of_python_frames(uint64_t python_key);
