/* amd.c: AMD's cards, from the files of the amdgpu driver and its compute half, KFD. */
#include "sampling/cards.h"
#include "sampling/procfs.h"
#include "util/files.h"
#include "util/text.h"

static uint64_t number_in(const char *folder, const char *name)
{
    AUTO_FREE char *path = alloc_printf("%s/%s", folder, name);
    return file_read_number(path);
}

static void read_users(const char *sysfs, uint64_t gpu_id, struct card_sample *card)
{
    AUTO_FREE char *folder = alloc_printf("%s/class/kfd/kfd/proc", sysfs);
    AUTO_FREE char *name = alloc_printf("vram_%llu", (unsigned long long)gpu_id);
    name_list processes = {0};

    folder_list(folder, &processes);
    VECTOR_EACH(process, &processes) {
        uint64_t size_bytes = number_in(*process, name);
        if (size_bytes && size_bytes != UNKNOWN)
            *VECTOR_ADD(&card->users) =
                (struct card_user){strtoull(text_basename(*process), NULL, 10), size_bytes};
    }
    name_list_free(&processes);
}

static void add_card(const char *sysfs, const char *node, struct card_samples *samples)
{
    AUTO_FREE char *path = alloc_printf("%s/properties", node);
    uint64_t gpu_id = number_in(node, "gpu_id");
    byte_vector properties = {0};

    file_read(path, 16384, &properties);
    uint64_t location = procfs_field(properties.items, "location_id ");
    uint64_t domain = procfs_field(properties.items, "domain ");
    VECTOR_FREE(&properties);
    if (!gpu_id || gpu_id == UNKNOWN || location == UNKNOWN) /* a CPU's node */
        return;

    struct card_sample *card = VECTOR_ADD(&samples->cards);
    snprintf(card->id, sizeof card->id, "%04x:%02x:%02x.%x",
             domain == UNKNOWN ? 0 : (unsigned)domain, (unsigned)(location >> 8 & 0xff),
             (unsigned)(location >> 3 & 0x1f), (unsigned)(location & 7));
    AUTO_FREE char *device = alloc_printf("%s/bus/pci/devices/%s", sysfs, card->id);
    uint64_t used_bytes = number_in(device, "mem_info_vram_used");
    card->total_bytes = number_in(device, "mem_info_vram_total");
    card->free_bytes = card->total_bytes != UNKNOWN && used_bytes <= card->total_bytes
                           ? card->total_bytes - used_bytes
                           : UNKNOWN;
    read_users(sysfs, gpu_id, card);
}

void amd_sample(const char *sysfs, struct card_samples *samples)
{
    AUTO_FREE char *folder = alloc_printf("%s/class/kfd/kfd/topology/nodes", sysfs);
    name_list nodes = {0};

    folder_list(folder, &nodes);
    VECTOR_EACH(node, &nodes)
        add_card(sysfs, *node, samples);
    name_list_free(&nodes);
}
