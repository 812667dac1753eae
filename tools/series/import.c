#include "series/import.h"

#include <errno.h>
#include <iconv.h>
#include <unistd.h>
#include <zlib.h>

#include "series/layouts.h"

#define READ_BYTES (1 << 20)

static bool begins(const char *data, size_t size, const char *mark, size_t length)
{
    return size >= length && memcmp(data, mark, length) == 0;
}

#define BEGINS(mark) begins(data, size, mark, sizeof(mark) - 1)

/* With no byte order mark, UTF-16 shows in the NULs beside its first letters. */
static const char *encoding_of(const char *data, size_t size)
{
    if (BEGINS("\xff\xfe\0\0") || BEGINS("\0\0\xfe\xff"))
        return "UTF-32";
    if (BEGINS("\xff\xfe") || (size >= 4 && data[0] && !data[1] && data[2] && !data[3]))
        return "UTF-16LE";
    if (BEGINS("\xfe\xff") || (size >= 4 && !data[0] && data[1] && !data[2] && data[3]))
        return "UTF-16BE";
    return "UTF-8";
}

/* Replaces `out` with the UTF-8 and a NUL after it. */
static bool convert(const char *encoding, const char *data, size_t size, byte_vector *out)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    size_t room = (strcmp(encoding, "UTF-8") == 0 ? 1 : 3) * size;

    if ((intptr_t)converter == -1)
        return false;
    VECTOR_RESERVE(out, room + 1);
    char *in = (char *)data, *end = out->items;
    bool is_valid = !size || iconv(converter, &in, &size, &end, &room) != (size_t)-1;

    iconv_close(converter);
    out->count = (size_t)(end - out->items);
    *end = 0;
    return is_valid;
}

static char *decode(const char *data, size_t size, byte_vector *text)
{
    const char *encoding = encoding_of(data, size);

    if (BEGINS("PK\3\4") || BEGINS("\xd0\xcf\x11\xe0"))
        return alloc_printf("it is a workbook or an archive. Save it as CSV.");
    if (!convert(encoding, data, size, text) &&
        (strcmp(encoding, "UTF-8") != 0 || !convert("WINDOWS-1252", data, size, text)))
        return alloc_printf("it is not valid %s. If it is a copy, copy it again.", encoding);
    if (strlen(text->items) != text->count)
        return alloc_printf("it is not text. Give a file of events in JSON or CSV, a run folder, "
                            "a recording or a dump.");
    return NULL;
}

static char *import_text(const char *text, struct trace *trace)
{
    text += text_starts_with(text, "\ufeff") ? strlen("\ufeff") : 0;
    char first = text[strspn(text, " \t\r\n")];

    if (!first)
        return alloc_printf("it is empty. Export it again.");
    return first == '[' || first == '{' ? import_json(text, trace) : import_csv(text, trace);
}

char *import_events(const char *data, size_t size, struct trace *trace)
{
    byte_vector text = {0};
    char *error = decode(data, size, &text) ?: import_text(text.items, trace);

    VECTOR_FREE(&text);
    trace_sort(trace);
    if (!error && !trace->streams.count)
        return alloc_printf("it holds no event with a figure for memory. Track for longer.");
    return error;
}

static char *read_whole(const char *path, byte_vector *data)
{
    gzFile file = strcmp(path, "-") == 0 ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path, "rbe");
    int size = 1, status = Z_ERRNO;

    while (file && size > 0) {
        VECTOR_RESERVE(data, data->count + READ_BYTES);
        size = gzread(file, data->items + data->count, READ_BYTES);
        data->count += size > 0 ? (size_t)size : 0;
    }
    int error = errno;
    if (file) {
        gzerror(file, &status);
        gzclose(file);
    }
    if (status == Z_ERRNO)
        return alloc_printf("%s. Give a file of events, a run folder, a recording or a dump.",
                            strerror(error));
    return status == Z_OK ? NULL
                          : alloc_printf("its compressed data is cut or damaged. Copy it again.");
}

char *import_file(const char *path, struct trace *trace)
{
    byte_vector data = {0};
    AUTO_FREE char *error = read_whole(path, &data) ?: import_events(data.items, data.count, trace);

    VECTOR_FREE(&data);
    return error ? alloc_printf("cannot read %s: %s", path, error) : NULL;
}
