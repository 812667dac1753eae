#include "recording/reader.h"

#include <errno.h>
#include <sys/stat.h>
#include <zstd.h>

#include "ledger/checkpoint.h"
#include "recording/codec.h"
#include "recording/format.h"

struct segment {
    const char *path;
    FILE *file;
    uint64_t number, size_bytes, position;
    byte_vector packed, chunk, previous_chunk;
};

static void segment_close(struct segment *segment)
{
    if (segment->file)
        fclose(segment->file);
    VECTOR_FREE(&segment->packed);
    VECTOR_FREE(&segment->chunk);
    VECTOR_FREE(&segment->previous_chunk);
}

/* Returns a problem, or NULL. */
static char *segment_open(struct segment *segment)
{
    struct segment_header header;
    struct stat status;

    if (stat(segment->path, &status) != 0 ||
        (S_ISREG(status.st_mode) && !(segment->file = fopen(segment->path, "re"))))
        return alloc_printf("cannot read %s: %s. Check the path and its permissions.",
                            segment->path, strerror(errno));
    if (!segment->file || fread(&header, sizeof header, 1, segment->file) != 1 ||
        memcmp(header.magic, SEGMENT_MAGIC, sizeof header.magic) != 0)
        return alloc_printf("%s is not a gpumemprof recording. Give a run folder, a dump's folder, "
                            "or a whole " SEGMENT_SUFFIX " file from one of them.",
                            segment->path);
    if (header.version != SEGMENT_VERSION)
        return alloc_printf("%s is in format %u, and this gpumemprof reads format %d. Use a newer "
                            "gpumemprof.",
                            segment->path, header.version, SEGMENT_VERSION);
    segment->size_bytes = (uint64_t)status.st_size;
    segment->position = sizeof header;
    segment->number = header.number;
    return NULL;
}

static bool read_chunk(struct segment *segment)
{
    uint32_t size;

    if (fread(&size, sizeof size, 1, segment->file) != 1 ||
        segment->position + sizeof size + size > segment->size_bytes)
        return false;
    VECTOR_RESERVE(&segment->packed, size);
    if (fread(segment->packed.items, 1, size, segment->file) != size)
        return false;
    unsigned long long expected = ZSTD_getFrameContentSize(segment->packed.items, size);
    if (expected > MOST_CHUNK_BYTES) /* as are zstd's codes for "unknown" and "error" */
        return false;
    VECTOR_RESERVE(&segment->chunk, expected);

    ZSTD_DCtx *context = must_succeed(ZSTD_createDCtx());
    ZSTD_DCtx_refPrefix(context, segment->previous_chunk.items, segment->previous_chunk.count);
    size_t unpacked =
        ZSTD_decompressDCtx(context, segment->chunk.items, expected, segment->packed.items, size);
    ZSTD_freeDCtx(context);
    if (unpacked != expected)
        return false;
    segment->chunk.count = unpacked;
    segment->position += sizeof size + size;
    return true;
}

static void apply(void *ledger, const struct record *record, struct payload payload)
{
    ledger_apply(ledger, record, payload);
}

static char *replay_events(struct segment *segment, struct ledger *ledger)
{
    while (segment->position < segment->size_bytes) {
        uint64_t position = segment->position;
        if (!read_chunk(segment) ||
            !chunk_decode(segment->chunk.items, segment->chunk.count, apply, ledger))
            return alloc_printf(
                "%s is cut or damaged after byte %llu, so later events are missing. "
                "If it is a copy, copy it again.",
                segment->path, (unsigned long long)position);
        VECTOR_ASSIGN(&segment->previous_chunk, &segment->chunk);
    }
    return NULL;
}

/* With `continues`, the ledger is where the segment before left it, and the checkpoint is skipped.
 */
static enum read_status read_open_segment(struct segment *segment, bool continues,
                                          struct ledger *ledger, char **problem)
{
    bool is_good = read_chunk(segment);
    if (is_good && !continues) {
        ledger_free(ledger);
        is_good = checkpoint_load(ledger, segment->chunk.items, segment->chunk.count);
    }
    if (!is_good) {
        *problem =
            alloc_printf("%s is cut or damaged in its checkpoint, so none of it can be read. "
                         "If it is a copy, copy it again.",
                         segment->path);
        return READ_FAILED;
    }
    *problem = replay_events(segment, ledger);
    return *problem ? READ_DAMAGED : READ_WHOLE;
}

/* `last_number` is that of the segment which the ledger has just replayed, or 0. */
static enum read_status read_into(const char *path, uint64_t *last_number, struct ledger *ledger,
                                  char **problem)
{
    struct segment segment = {.path = path};

    *problem = segment_open(&segment);
    enum read_status status =
        *problem ? READ_FAILED
                 : read_open_segment(&segment, *last_number && segment.number == *last_number + 1,
                                     ledger, problem);
    *last_number = segment.number;
    segment_close(&segment);
    return status;
}

enum read_status segment_read(const char *path, struct ledger *ledger, char **problem)
{
    ledger_init(ledger);
    return read_into(path, &(uint64_t){0}, ledger, problem);
}

static enum read_status read_every_event(const name_list *segments, struct ledger *ledger,
                                         char **problem)
{
    uint64_t last_number = 0;

    for (size_t at = 0; at < segments->count; at++) {
        enum read_status status = read_into(segments->items[at], &last_number, ledger, problem);
        if (status != READ_WHOLE)
            return at > 0 ? READ_DAMAGED : status;
    }
    return READ_WHOLE;
}

enum read_status recording_read(const name_list *segments, enum read_mode mode,
                                struct ledger *ledger, char **problem)
{
    *problem = NULL;
    ledger_init(ledger);
    if (mode == READ_EVERY_EVENT)
        return read_every_event(segments, ledger, problem);

    for (size_t at = segments->count; at-- > 0;) {
        char *latest = NULL;
        enum read_status status = read_into(segments->items[at], &(uint64_t){0}, ledger, &latest);

        if (*problem)
            free(latest);
        else
            *problem = latest;
        if (status != READ_FAILED)
            return *problem ? READ_DAMAGED : READ_WHOLE;
    }
    return READ_FAILED;
}
