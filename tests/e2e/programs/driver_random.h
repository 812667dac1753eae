/* driver_random.h: makes seeded random memory calls, good and bad, and pauses to print the
 * simulated driver's books. It keeps no model of its own: a stale or wrong pointer is just one more
 * call, and only the driver says what came of it. Each API's file supplies the calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define GRANULE ((size_t)2 << 20)
#define GRANULES 24
#define TOO_MUCH ((size_t)1 << 44)
#define PAUSES 30
#define CALLS_PER_PAUSE 150
#define HOST 2 /* after the two devices */

void gpumemprof_simulated_books(int device, uint64_t out[4]);

struct kind {
    int (*acquire)(void **out);
    int (*release)(void *address);
};

struct api {
    const struct kind *kinds;
    size_t kind_count;
    void (*change_context)(void); /* leaves a usable one current */
    void (*change_pools)(void);
    char *arena; /* GRANULES of reserved addresses */
    int (*create)(uint64_t *handle, size_t size);
    int (*retain)(uint64_t *handle, void *address);
    int (*release)(uint64_t handle);
    int (*map)(void *address, size_t size, uint64_t handle);
    int (*unmap)(void *address, size_t size);
};

static uint64_t random_state;
static uint64_t handles[8], seen_handles[PAUSES * CALLS_PER_PAUSE];
static size_t seen_count;
static struct slot {
    const struct kind *kind; /* NULL once freed; the address stays, to be freed again */
    void *address;
} slots[48];
static struct {
    uint64_t live, peak, idle, allocations;
} books[HOST + 1];

static inline size_t below(size_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (random_state >> 33) % limit;
}

static inline void must(int error)
{
    if (error) {
        fprintf(stderr, "a call that must work gave error %d\n", error);
        exit(1);
    }
}

static inline size_t any_size(void)
{
    size_t choice = below(40);
    return choice == 0 ? 0 : choice == 1 ? TOO_MUCH : 1 + below((size_t)1 << (8 + below(17)));
}

/* Ranges overlap, so that some registrations fail. */
static inline void *any_host_range(size_t *size)
{
    static _Alignas(4096) char pages[64][4096];
    *size = (1 + below(4)) * sizeof *pages;
    return pages[below(60)];
}

/* No call both takes and gives, so a rise is one allocation. */
static inline void read_books(void)
{
    for (int place = 0; place <= HOST; place++) {
        uint64_t columns[4];
        gpumemprof_simulated_books(place % HOST, columns);
        uint64_t live = columns[place == HOST ? 2 : 0];

        books[place].allocations += live > books[place].live;
        books[place].live = live;
        if (place != HOST) {
            books[place].peak = columns[1];
            books[place].idle = columns[3];
        } else if (live > books[place].peak) {
            books[place].peak = live;
        }
    }
}

static inline void pause_with_books(int calls)
{
    printf("{\"calls\": %d, \"books\": [", calls);
    for (int place = 0; place <= HOST; place++)
        printf("%s{\"live_bytes\": %lu, \"peak_allocated_bytes\": %lu, \"reserved_bytes\": %lu, "
               "\"allocations\": %lu}",
               place ? ", " : "", books[place].live, books[place].peak,
               books[place].live + books[place].idle, books[place].allocations);
    puts("]}");
    fflush(stdout);
    must(getchar() == EOF);
}

static inline void use_a_slot(const struct api *api)
{
    struct slot *slot = &slots[below(COUNT_OF(slots))];
    const struct kind *kind = &api->kinds[below(api->kind_count)];
    void *address = NULL;

    if (below(8) == 0) { /* null, inside a block, stale, or of another kind */
        size_t choice = below(4);
        kind->release(choice && slot->address ? (char *)slot->address + (choice == 1) * 8 : NULL);
    } else if (slot->kind) {
        slot->kind->release(slot->address);
        slot->kind = NULL;
    } else if (kind->acquire(&address) == 0) {
        *slot = (struct slot){kind, address};
    }
}

static inline void use_virtual_memory(const struct api *api)
{
    uint64_t *handle = &handles[below(COUNT_OF(handles))];
    char *address = api->arena + below(GRANULES) * GRANULE;
    size_t size = (1 + below(2)) * GRANULE, choice = below(10);

    if (choice < 3) {
        api->release(*handle);
        read_books();
        if (api->create(handle, below(30) ? size : below(2) ? TOO_MUCH : 1) != 0)
            return;
        seen_handles[seen_count++] = *handle;
        read_books();
        if (choice > 0)
            api->map(address, size, *handle);
        if (choice > 1) /* as llama.cpp does */
            api->release(*handle);
    } else if (choice == 3) {
        api->map(address, size, *handle);
    } else if (choice == 4) {
        uint64_t retained;
        if (api->retain(&retained, address + below(GRANULE)) == 0) {
            api->release(*handle);
            *handle = retained;
        }
    } else if (choice == 5) {
        api->release(*handle);
    } else { /* one mapping, several, part of one, or a range with holes */
        api->unmap(address, (1 + below(5)) * GRANULE);
    }
}

static inline void give_everything_back(const struct api *api)
{
    for (size_t at = 0; at < COUNT_OF(slots); at++)
        if (slots[at].kind)
            slots[at].kind->release(slots[at].address);
    for (size_t at = 0; at < GRANULES; at++)
        if (api->unmap(api->arena + at * GRANULE, GRANULE) != 0)
            api->unmap(api->arena + at * GRANULE, 2 * GRANULE);
    for (size_t at = 0; at < seen_count; at++)
        while (api->release(seen_handles[at]) == 0)
            continue;
}

static inline void make_random_calls(const struct api *api, const char *seed)
{
    random_state = strtoull(seed, NULL, 10);
    for (int calls = 1; calls <= PAUSES * CALLS_PER_PAUSE; calls++) {
        size_t choice = below(100);

        if (choice < 6)
            api->change_context();
        else if (choice < 9)
            api->change_pools();
        else if (choice < 40)
            use_virtual_memory(api);
        else
            use_a_slot(api);
        read_books();
        if (calls % CALLS_PER_PAUSE == 0)
            pause_with_books(calls);
    }
    give_everything_back(api);
    read_books();
    pause_with_books(PAUSES * CALLS_PER_PAUSE + 1);
}
