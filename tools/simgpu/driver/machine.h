/* machine.h: the simulated machine, as the environment describes it. */
#pragma once

#include <stdint.h>

#include "simgpu/simgpu.h"

struct machine {
    int card_count; /* 0 if the settings are bad */
    uint64_t capacity_bytes;
    uint64_t context_bytes;
};

/* Any thread. The first call reads the environment, and reports a bad setting. */
const struct machine *machine_get(void);

/* Fills cards[] in the order of CUDA_VISIBLE_DEVICES, and returns their number. */
int machine_visible_cards(int cards[SIMGPU_MAX_CARDS]);

void machine_uuid(int card, char bytes[16]);
void machine_uuid_text(int card, char text[41]);
unsigned machine_pci_bus(int card);
