#include "analysis/outlook.h"

#include "analysis/breakdown.h"

/* A list of scalar losses grows, and so do results moved to the host, but by design. */
#define LEAST_BYTES ((uint64_t)1 << 20)
#define LEAST_HOST_BYTES_BESIDE_A_GPU ((uint64_t)1 << 30)
#define MOST_WASTE 0.2

leak_list outlook_leaks(const struct ledger *ledger, const struct device *device)
{
    uint64_t least_bytes = !DEVICE_IS_GPU(device->facts.id) && ledger_has_gpu(ledger)
                               ? LEAST_HOST_BYTES_BESIDE_A_GPU
                               : LEAST_BYTES;
    leak_list leaks = {0};

    VECTOR_EACH(leak, &device->growth.leaks)
        if (!leak->is_periodic && leak->grown_bytes >= least_bytes && !ledger->process.lost_events)
            *VECTOR_ADD(&leaks) = *leak;
    return leaks;
}

struct forecast outlook_forecast(const struct ledger *ledger, const struct device *device)
{
    __auto_type card = &device->now.figures;
    __auto_type steps = &device->steps.state;
    struct forecast forecast = {steps->number, UNKNOWN};
    leak_list leaks = outlook_leaks(ledger, device);
    uint64_t bytes_per_step = 0;

    VECTOR_EACH(leak, &leaks) {
        forecast.leaked_bytes += leak->grown_bytes;
        bytes_per_step += leak->pace_bytes;
    }
    VECTOR_FREE(&leaks);
    if (!bytes_per_step || card->total_bytes == UNKNOWN)
        return forecast;

    /* The share of the cache that is wasted stays as it is; much more would be released under
     * pressure. */
    uint64_t peak_bytes = steps_recent_peak(&device->steps),
             waste_bytes = bytes_less(steps->reserved_bytes, peak_bytes);
    uint64_t own_bytes =
        bytes_less(card->total_bytes, card->outside_bytes == UNKNOWN ? 0 : card->outside_bytes);
    double waste = (double)waste_bytes / ((double)peak_bytes + 1);
    waste = waste < MOST_WASTE ? waste : MOST_WASTE;

    forecast.room_bytes =
        bytes_less(own_bytes - (uint64_t)((double)own_bytes * waste / (1 + waste)), peak_bytes);
    forecast.fails_at_step = steps->number + forecast.room_bytes / bytes_per_step;
    return forecast;
}

struct fit outlook_fit(const struct job *job, const struct ledger *ledger,
                       const struct device *device)
{
    uint64_t capacity_bytes = job->capacity_bytes
                                  ?: *ledger_label(ledger, "simulated")
                                     ? device->now.figures.total_bytes
                                     : UNKNOWN;

    if (capacity_bytes == UNKNOWN || !DEVICE_IS_GPU(device->facts.id))
        return (struct fit){0};
    struct breakdown breakdown = breakdown_of(ledger, &device->fullest);
    struct fit fit = {capacity_bytes, device->reserved.total.peak_bytes,
                      device->allocated.total.peak_bytes};

    VECTOR_EACH(row, &breakdown.rows) {
        if (row->kind == ROW_UNATTRIBUTED && row->bytes != UNKNOWN) {
            fit.needed_bytes += row->bytes;
            fit.least_needed_bytes += row->bytes;
        }
    }
    VECTOR_FREE(&breakdown.rows);
    bool was_full = false; /* and of this process alone */
    VECTOR_EACH(oom, &ledger->failures.ooms) {
        uint64_t asked_bytes =
            oom->facts.requested_bytes == UNKNOWN ? 0 : oom->facts.requested_bytes;
        if (oom->facts.device != device->facts.id || oom->facts.outcome == OUTCOME_CAUGHT)
            continue;
        fit.ran_out = true;
        was_full |= oom->facts.free_bytes < asked_bytes &&
                    (!oom->card.figures.others_bytes || oom->card.figures.others_bytes == UNKNOWN);
        if (oom->card.figures.reserved_bytes + asked_bytes > fit.needed_bytes)
            fit.needed_bytes = oom->card.figures.reserved_bytes + asked_bytes;
        if (oom->card.figures.allocated_bytes + asked_bytes > fit.least_needed_bytes)
            fit.least_needed_bytes = oom->card.figures.allocated_bytes + asked_bytes;
    }
    fit.is_unfinished = ledger->process.exit_code != 0 && ledger->process.end_reason != END_EXEC;
    bool failed_on_as_much = was_full && capacity_bytes <= device->now.figures.total_bytes;
    fit.verdict = fit.least_needed_bytes > capacity_bytes || failed_on_as_much            ? "no"
                  : fit.needed_bytes > capacity_bytes || fit.ran_out || fit.is_unfinished ? "maybe"
                                                                                          : "yes";
    return fit;
}
