#include "api.h"

#include "attach/handshake.h"
#include "events.h"
#include "internal/client.h"

#define MOST_NAME_BYTES 1024
#define QUERY_TIMEOUT_NS (30 * SECOND_NS)
#define READ_BYTES 65536

int gpumemprof_v1_attach(void)
{
    int saved_errno;

    if (!events_begin(&saved_errno))
        return ATTACHED_NOT;
    guest_leave(saved_errno);
    return ATTACHED_PRELOADED;
}

uint64_t gpumemprof_v1_region_begin(const char *name, int wants_result)
{
    static _Atomic uint64_t last_id;
    int saved_errno;

    if (!events_begin(&saved_errno))
        return 0;
    struct record record = {RECORD_REGION_BEGIN, .region = {++last_id, wants_result != 0}};
    session_emit(&record, name ? (struct payload){name, (uint32_t)strnlen(name, MOST_NAME_BYTES)}
                               : NO_PAYLOAD);
    guest_leave(saved_errno);
    return record.region.id;
}

void gpumemprof_v1_region_end(uint64_t region)
{
    events_plain(&(struct record){RECORD_REGION_END, .region.id = region});
}

void gpumemprof_v1_step(void)
{
    int saved_errno;

    if (events_begin(&saved_errno)) {
        session_emit(&(struct record){RECORD_STEP}, NO_PAYLOAD);
        guest_leave(saved_errno);
    }
}

static char *read_line(int fd)
{
    char *line = NULL;

    for (size_t size = 0, capacity = 0;;) {
        capacity = size + READ_BYTES < capacity ? capacity : 2 * (size + READ_BYTES);
        char *grown = realloc(line, capacity);
        ssize_t got = grown ? TEMP_FAILURE_RETRY(recv(fd, grown + size, READ_BYTES, 0)) : 0;

        line = grown ?: line;
        if (got <= 0) {
            free(line);
            return NULL;
        }
        size += (size_t)got;
        if (line[size - 1] == '\n') {
            line[size - 1] = 0;
            return line;
        }
    }
}

char *gpumemprof_v1_query(const char *members)
{
    struct ring *ring = atomic_load(&session_ring);
    char *request = NULL, *answer = NULL;

    if (!ring ||
        asprintf(&request, "{\"version\":%d,\"pid\":%d,\"position\":%llu,%s}\n", QUERY_VERSION,
                 getpid(), (unsigned long long)atomic_load(&ring->head), members) < 0)
        return NULL;
    int fd = client_connect(handshake_folder(), QUERY_TIMEOUT_NS);
    if (fd >= 0) {
        answer = client_send(fd, request, -1) == 0 ? read_line(fd) : NULL;
        close(fd);
    }
    free(request);
    session_print_mail(ring);
    return answer;
}

void gpumemprof_v1_free(char *answer)
{
    free(answer);
}
