/* import_json.c: an array of events, one event a line, or an object that holds them. */
#include "series/layouts.h"
#include "series/number.h"

#define SPACE " \t\r\n"

struct reader {
    const char *text, *at, *end;
    struct trace *trace;
    size_t count;
};

static char *bad_syntax(const struct reader *reader)
{
    size_t line = 1;

    for (const char *at = reader->text; at < reader->at; at++)
        line += *at == '\n';
    return alloc_printf("its JSON is cut short or broken at line %zu. Export or copy it again.",
                        line);
}

/* NULL on an error, with the reader at its place. */
static cJSON *read_value(struct reader *reader)
{
    cJSON *value = cJSON_ParseWithLengthOpts(reader->at, (size_t)(reader->end - reader->at) + 1,
                                             &reader->at, false);

    reader->at += strspn(reader->at, SPACE);
    return value;
}

static char *add_entry(struct reader *reader, struct entry *entry)
{
    AUTO_FREE char *error =
        entry_is_event(entry)
            ? entry_add_to(reader->trace, entry)
            : alloc_printf("it lacks " EXPECTED_FIELDS ". Give a file that a tracker exported.");

    reader->count++;
    return error ? alloc_printf("in event %zu, %s", reader->count, error) : NULL;
}

static char *add_event(struct reader *reader, const cJSON *event)
{
    struct entry entry = {.delimiter = ','};

    entry_take(&entry, event);
    return add_entry(reader, &entry);
}

/* One at a time: a tree of them all takes many times the file's size. */
static char *read_array(struct reader *reader)
{
    reader->at += 1 + strspn(reader->at + 1, SPACE);
    for (bool has_more = *reader->at != ']'; has_more;) {
        cJSON *event = read_value(reader);
        char *error = event ? add_event(reader, event) : bad_syntax(reader);

        cJSON_Delete(event);
        if (error)
            return error;
        has_more = *reader->at == ',';
        reader->at += has_more;
    }
    if (*reader->at != ']')
        return bad_syntax(reader);
    reader->at += 1 + strspn(reader->at + 1, SPACE);
    return NULL;
}

/* What an object says once of all its samples. */
static struct entry common_fields(const cJSON *object)
{
    struct entry all = {0}, common = {.delimiter = ','};

    entry_take(&all, object);
    for (enum field field = FIELD_TOTAL; field < FIELD_COUNT; field++)
        common.cells[field] = all.cells[field];
    return common;
}

/* Arrays side by side: tfmemprof's results, or a timeline. */
static char *add_columns(struct reader *reader, const cJSON *object)
{
    const cJSON *columns[FIELD_COUNT] = {0}, *next[FIELD_COUNT] = {0}, *member;
    const struct entry common = common_fields(object);
    char *error = NULL;

    cJSON_ArrayForEach(member, object) {
        enum field field = field_named(member->string);
        if (field < FIELD_TOTAL && cJSON_IsArray(member)) {
            columns[field] = member;
            next[field] = member->child;
        }
    }
    while (!error) {
        struct entry entry = common;
        const cJSON *ended = NULL, *going = NULL;

        for (enum field field = 0; field < FIELD_TOTAL; field++) {
            if (next[field]) {
                going = columns[field];
                entry_set(&entry, field, going->string, next[field]);
                next[field] = next[field]->next;
            } else if (columns[field]) {
                ended = columns[field];
            }
        }
        if (!going)
            break;
        error = ended ? alloc_printf("%s is shorter than %s. Export the file again.", ended->string,
                                     going->string)
                      : add_entry(reader, &entry);
    }
    return error;
}

/* NAN if it is none. */
static double number_in(const cJSON *object, const char *name)
{
    const cJSON *item = cJSON_GetObjectItem(object, name);
    double number = cJSON_GetNumberValue(item);

    if (cJSON_IsString(item))
        number_read(item->valuestring, (struct number_form){','}, &number);
    return number;
}

/* tfmemprof's alerts and its peak stand beside the samples. */
static void add_results(struct trace *trace, const cJSON *object)
{
    const cJSON *alert;
    double peak_bytes = number_in(object, "peak_memory") * (1 << 20);
    struct stream *stream = trace->streams.items;

    if (!trace->streams.count || !cJSON_GetObjectItem(object, "memory_usage"))
        return;
    if (peak_bytes > (double)stream->peak_bytes && peak_bytes < 1e18)
        stream->peak_bytes = (uint64_t)(peak_bytes + 0.5);
    cJSON_ArrayForEach(alert, cJSON_GetObjectItem(object, "alerts")) {
        double seconds = number_in(alert, "timestamp");
        uint64_t wall_ns = seconds >= 0 && seconds < 1e10
                               ? (uint64_t)(seconds * 1e6 + 0.5) * MICROSECOND_NS
                               : trace->last_ns;
        struct event_row row = event_row_blank(
            cJSON_GetStringValue(cJSON_GetObjectItem(alert, "type")) ?: "warning", wall_ns);

        row.context = cJSON_GetStringValue(cJSON_GetObjectItem(alert, "message"));
        trace_add(trace, &row);
    }
}

static char *add_object(struct reader *reader, const cJSON *object)
{
    const cJSON *events = cJSON_GetObjectItem(object, "events")
                              ?: cJSON_GetObjectItem(object, "snapshots"),
                *event;
    char *error = NULL;

    if (cJSON_IsArray(cJSON_GetObjectItem(object, "timestamps"))) {
        error = add_columns(reader, object);
        add_results(reader->trace, object);
        return error;
    }
    if (!cJSON_IsArray(events))
        return add_event(reader, object);
    cJSON_ArrayForEach(event, events)
        error = error ?: add_event(reader, event);
    return error;
}

char *import_json(const char *text, struct trace *trace)
{
    struct reader reader = {text, text + strspn(text, SPACE), strchr(text, 0), trace, 0};
    char *error = NULL;

    while (*reader.at && !error) {
        if (*reader.at == '[') {
            error = read_array(&reader);
        } else {
            cJSON *object = *reader.at == '{' ? read_value(&reader) : NULL;
            error = object ? add_object(&reader, object) : bad_syntax(&reader);
            cJSON_Delete(object);
        }
    }
    return error;
}
