#include "daemon/alerts.h"

#include "analysis/threshold.h"
#include "internal/options.h"
#include "report/explain.h"
#include "util/text.h"

#define MOST_PRINTED 20

static void raise_alert(struct tracked *tracked, const struct device *device, uint64_t percent,
                        uint64_t fails_at_step, const char *text)
{
    tracked_record_text(
        tracked,
        (struct record){RECORD_ALERT, .device = (uint16_t)device->facts.id,
                        .alert = {percent, device->steps.state.number, fails_at_step}},
        text);
    if (!option_value(OPTION_QUIET) && tracked->alerts_printed++ < MOST_PRINTED)
        tracked_tell(tracked, "warning: %s", text);
}

void alerts_check_usage(struct tracked *tracked, const struct device *device)
{
    __auto_type card = &device->now.figures;
    uint64_t used_bytes = card_used_bytes(&device->now);

    if (!DEVICE_IS_GPU(device->facts.id) || !card->total_bytes || card->total_bytes == UNKNOWN)
        return;
    double percent = card_percent_full(&device->now);
    for (unsigned level = 0; level < 2; level++) {
        uint64_t threshold = tracked->collector->thresholds[level],
                 key = 4 * device->facts.id + level;
        bool is_over = map_get(&tracked->alert_states, key);
        bool is_crossed = threshold_is_crossed(&is_over, percent, (double)threshold);

        map_put(&tracked->alert_states, key, is_over);
        if (!is_crossed)
            continue;
        AUTO_FREE char *text = alloc_printf(
            "%s is over %u%% full: %s of %s.", text_device(device->facts.id).text,
            (unsigned)threshold, text_size(used_bytes).text, text_size(card->total_bytes).text);
        raise_alert(tracked, device, threshold, UNKNOWN, text);
    }
}

/* A cache that is still filling looks like a leak, so the first alert waits until a third of the
 * room is gone. The second comes at two thirds. */
void alerts_check_leaks(struct tracked *tracked, const struct device *device)
{
    struct forecast forecast = outlook_forecast(&tracked->ledger, device);
    uint64_t key = 4 * device->facts.id + 2;
    uint64_t stage = forecast.fails_at_step == UNKNOWN
                         ? 0
                         : (forecast.leaked_bytes >= forecast.room_bytes / 2) +
                               (forecast.leaked_bytes / 2 >= forecast.room_bytes);

    if (stage <= map_get(&tracked->alert_states, key))
        return;
    map_put(&tracked->alert_states, key, stage);

    leak_list leaks = outlook_leaks(&tracked->ledger, device);
    AUTO_FREE char *growth = explain_leak(&tracked->ledger, leaks.items);
    AUTO_FREE char *text =
        alloc_printf("a leak: %s. With %s piled up so far, %s will fill at about step %s.", growth,
                     text_size(forecast.leaked_bytes).text, text_device(device->facts.id).text,
                     text_count(forecast.fails_at_step).text);
    raise_alert(tracked, device, UNKNOWN, forecast.fails_at_step, text);
    VECTOR_FREE(&leaks);
}
