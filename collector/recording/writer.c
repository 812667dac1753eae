#include "recording/writer.h"

#include <errno.h>
#include <unistd.h>
#include <zstd.h>

#include "ledger/checkpoint.h"
#include "recording/format.h"

#define COMPRESSION_LEVEL 3

/* A report replays only the last segment, so this bounds its time. */
#define MOST_SEGMENT_BYTES ((uint64_t)16 << 20)

static void write_chunk(FILE *out, const byte_vector *chunk, const byte_vector *prefix)
{
    ZSTD_CCtx *context = must_succeed(ZSTD_createCCtx());
    size_t capacity = ZSTD_compressBound(chunk->count);
    AUTO_FREE char *packed = must_succeed(malloc(capacity));

    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_refPrefix(context, prefix->items, prefix->count);
    size_t size = ZSTD_compress2(context, packed, capacity, chunk->items, chunk->count);
    ZSTD_freeCCtx(context);
    must_succeed(ZSTD_isError(size) ? NULL : packed); /* with room enough, only memory can fail */

    uint32_t stored_size = (uint32_t)size;
    fwrite(&stored_size, sizeof stored_size, 1, out);
    fwrite(packed, 1, size, out);
}

void segment_begin(FILE *out, uint32_t number, const struct ledger *ledger)
{
    struct segment_header header = {.version = SEGMENT_VERSION, .number = number};
    byte_vector checkpoint = {0};

    memcpy(header.magic, SEGMENT_MAGIC, sizeof header.magic);
    fwrite(&header, sizeof header, 1, out);
    checkpoint_save(ledger, &checkpoint);
    write_chunk(out, &checkpoint, &(byte_vector){0});
    VECTOR_FREE(&checkpoint);
}

void recorder_init(struct recorder *recorder, char *folder, uint64_t cap_bytes)
{
    *recorder = (struct recorder){.folder = folder, .cap_bytes = cap_bytes};
}

static char *segment_path(const struct recorder *recorder, uint32_t number)
{
    return alloc_printf("%s/%06u" SEGMENT_SUFFIX, recorder->folder, number);
}

static void close_segment(struct recorder *recorder)
{
    if (recorder->file)
        fclose(recorder->file);
    recorder->file = NULL;
    recorder->previous_chunk.count = 0;
}

/* Returns the segment's size, or -errno with the segment closed. */
static int64_t push_to_disk(struct recorder *recorder)
{
    if (fflush(recorder->file) == 0 && !ferror(recorder->file))
        return ftello(recorder->file);
    int error = errno ? errno : EIO;
    close_segment(recorder);
    return -error;
}

static int start_segment(struct recorder *recorder, const struct ledger *ledger)
{
    AUTO_FREE char *path = segment_path(recorder, recorder->last_number + 1);

    close_segment(recorder);
    recorder->file = fopen(path, "we");
    if (!recorder->file)
        return -errno;
    segment_begin(recorder->file, recorder->last_number + 1, ledger);
    int64_t size = push_to_disk(recorder);
    if (size < 0) {
        unlink(path);
        return (int)size;
    }
    recorder->checkpoint_bytes = (uint64_t)size;
    *VECTOR_ADD(&recorder->segments) =
        (struct segment_size){++recorder->last_number, (uint64_t)size};
    return 0;
}

/* The newest segment stays whatever its size: its checkpoint is the live set. */
static void drop_old_segments(struct recorder *recorder)
{
    uint64_t total_bytes = 0;

    VECTOR_EACH(segment, &recorder->segments)
        total_bytes += segment->size_bytes;
    while (total_bytes > recorder->cap_bytes && recorder->segments.count > 1) {
        AUTO_FREE char *path = segment_path(recorder, recorder->segments.items[0].number);
        unlink(path);
        total_bytes -= recorder->segments.items[0].size_bytes;
        VECTOR_REMOVE(&recorder->segments, 0);
    }
}

static bool segment_is_done(const struct recorder *recorder, uint64_t size_bytes)
{
    /* Checkpoints must not come to outweigh the events between them. */
    return size_bytes >= 2 * recorder->checkpoint_bytes &&
           (size_bytes >= MOST_SEGMENT_BYTES || size_bytes >= recorder->cap_bytes / 4);
}

int recorder_flush(struct recorder *recorder, const struct ledger *ledger)
{
    bool has_events = recorder->encoder.fields.count > 0;
    int status = 0;

    encoder_finish(&recorder->encoder, &recorder->chunk);
    if (!recorder->file) {
        /* A gap in the numbers tells a replay that events are missing. */
        recorder->last_number += recorder->segments.count > 0;
        status = start_segment(recorder, ledger);
    } else if (has_events) {
        write_chunk(recorder->file, &recorder->chunk, &recorder->previous_chunk);
        VECTOR_ASSIGN(&recorder->previous_chunk, &recorder->chunk);

        int64_t size = push_to_disk(recorder);
        if (size >= 0)
            recorder->segments.items[recorder->segments.count - 1].size_bytes = (uint64_t)size;
        if (size < 0 || segment_is_done(recorder, (uint64_t)size))
            status = start_segment(recorder, ledger);
    }
    drop_old_segments(recorder);
    return status;
}

void recorder_free(struct recorder *recorder)
{
    close_segment(recorder);
    free(recorder->folder);
    encoder_free(&recorder->encoder);
    VECTOR_FREE(&recorder->segments);
    VECTOR_FREE(&recorder->chunk);
    VECTOR_FREE(&recorder->previous_chunk);
}
