#include "ledger/segments.h"

#include "ledger/ledger.h"

void segment_map_free(struct segment_map *map)
{
    VECTOR_FREE(&map->segments);
    VECTOR_FREE(&map->pins);
}

/* Blocks, segments and holdings all start with what they are sorted by. */
static int compare_first_words(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool is_segment_of(const struct reservation *reservation, const struct device *device)
{
    return reservation && reservation->role == ROLE_SEGMENT &&
           reservation->device == device->facts.id;
}

static void list_segments(struct segment_map *map, const struct reservations *all,
                          const struct device *device)
{
    VECTOR_EACH(mapping, &all->mappings) {
        const struct reservation *held = MAP_FIND(&all->live, struct reservation, mapping->key);
        struct segment *last =
            map->segments.count ? &map->segments.items[map->segments.count - 1] : NULL;

        if (!is_segment_of(held, device))
            continue;
        if (last && last->address + last->size_bytes == mapping->address)
            last->size_bytes += mapping->size_bytes;
        else
            *VECTOR_ADD(&map->segments) =
                (struct segment){mapping->address, mapping->size_bytes, held->stack, UNKNOWN};
    }
    MAP_EACH(struct reservation, held, &all->live)
        if (is_segment_of(held, device) && held->memory != MEMORY_VIRTUAL)
            *VECTOR_ADD(&map->segments) = (struct segment){
                held->address, held->size_bytes, held->stack, held->stream - 1, held->in_graph};
    VECTOR_SORT(&map->segments, compare_first_words);
}

static void note_gap(struct segment *segment, uint64_t from, uint64_t to)
{
    if (to > from && to - from > segment->largest_free_bytes)
        segment->largest_free_bytes = to - from;
}

static void fill(struct segment *segment, const struct block *blocks, size_t count,
                 struct map *pins)
{
    uint64_t reached = segment->address, smallest_bytes = UINT64_MAX,
             cell_bytes = segment->size_bytes / 64 + 1;

    for (const struct block *block = blocks; block < blocks + count; block++) {
        note_gap(segment, reached, block->address);
        reached = block->address + block->size_bytes;
        segment->live_bytes += block->size_bytes;
        for (uint64_t cell = (block->address - segment->address) / cell_bytes;
             cell < 64 && cell <= (reached - 1 - segment->address) / cell_bytes; cell++)
            segment->picture |= UINT64_C(1) << cell;
        if (block->size_bytes < smallest_bytes) {
            smallest_bytes = block->size_bytes;
            segment->pin_stack = block->stack;
        }
    }
    note_gap(segment, reached, segment->address + segment->size_bytes);
    segment->blocks = count;
    segment->live_bytes =
        segment->live_bytes < segment->size_bytes ? segment->live_bytes : segment->size_bytes;

    uint64_t idle_bytes = segment->size_bytes - segment->live_bytes;
    for (size_t at = 0; at < count && idle_bytes; at++) {
        struct holding *pin = MAP_INSERT(pins, struct holding, blocks[at].stack + 1);
        pin->share.bytes += idle_bytes / count + (at < idle_bytes % count);
        pin->share.count++;
    }
}

void segment_map_take(struct segment_map *map, const struct ledger *ledger,
                      const struct device *device)
{
    VECTOR_OF(struct block) blocks = {0};
    struct map pins = {0};
    size_t at = 0;

    map->segments.count = map->pins.count = 0;
    list_segments(map, &ledger->reservations, device);
    VECTOR_RESERVE(&blocks, device->blocks.count);
    MAP_EACH(struct block, block, &device->blocks)
        *VECTOR_ADD(&blocks) = *block;
    VECTOR_SORT(&blocks, compare_first_words);
    VECTOR_EACH(segment, &map->segments) {
        while (at < blocks.count && blocks.items[at].address < segment->address)
            at++;
        size_t first = at;
        while (at < blocks.count &&
               blocks.items[at].address - segment->address < segment->size_bytes)
            at++;
        fill(segment, blocks.items + first, at - first, &pins);
    }
    MAP_EACH(struct holding, pin, &pins)
        *VECTOR_ADD(&map->pins) = (struct holding){pin->stack - 1, pin->share};
    VECTOR_SORT(&map->pins, compare_first_words);
    map_free(&pins);
    VECTOR_FREE(&blocks);
}
