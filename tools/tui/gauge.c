#include "tui/gauge.h"

#include <unistd.h>

#include "analysis/ranks.h"
#include "report/explain.h"
#include "report/tables.h"
#include "report/text.h"

static uint64_t host_limit_bytes(const struct ledger *ledger)
{
    static char host[256];
    static uint64_t installed_bytes;

    if (!installed_bytes) {
        gethostname(host, sizeof host - 1);
        installed_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    }
    if (ledger->process.cgroup_limit_bytes != UNKNOWN)
        return ledger->process.cgroup_limit_bytes;
    return strcmp(host, ledger_text(ledger, ledger->process.host)) ? UNKNOWN : installed_bytes;
}

struct gauge gauge_read(const struct ledger *ledger, const struct device *device)
{
    const struct process *process = &ledger->process;
    struct gauge gauge = {ledger, device};

    if (device) {
        gauge.timeline = &device->timeline;
        gauge.allocated_bytes = device->allocated.total.bytes;
        gauge.reserved_bytes = device->reserved.total.bytes;
        gauge.peak_bytes = device->allocated.total.peak_bytes;
        gauge.peak_reserved_bytes = device->reserved.total.peak_bytes;
    } else {
        gauge.timeline = &ledger->host_timeline;
        gauge.allocated_bytes = process->pss_bytes;
        gauge.reserved_bytes = process->rss_bytes;
        gauge.peak_bytes = gauge.peak_reserved_bytes = process->peak_rss_bytes;
    }
    if (device && DEVICE_IS_GPU(device->facts.id)) {
        gauge.used_bytes = card_used_bytes(&device->now);
        gauge.capacity_bytes = device->now.figures.total_bytes;
    } else {
        gauge.used_bytes = process->rss_bytes;
        gauge.capacity_bytes = host_limit_bytes(ledger);
    }
    return gauge;
}

double gauge_percent(const struct gauge *gauge)
{
    if (gauge->used_bytes == UNKNOWN || gauge->capacity_bytes == UNKNOWN || !gauge->capacity_bytes)
        return -1;
    return 100.0 * (double)gauge->used_bytes / (double)gauge->capacity_bytes;
}

struct short_text gauge_percent_text(const struct gauge *gauge)
{
    struct short_text out = {"unknown"};

    if (gauge_percent(gauge) >= 0)
        snprintf(out.text, sizeof out.text, "%.1f%%", gauge_percent(gauge));
    return out;
}

struct short_text gauge_name(uint64_t device)
{
    return device == HOST ? (struct short_text){"host"} : text_device(device);
}

struct short_text gauge_change_text(int64_t bytes)
{
    struct short_text out;

    snprintf(out.text, sizeof out.text, "%s%.30s",
             bytes < 0 ? "-"
             : bytes   ? "+"
                       : "",
             text_size(bytes < 0 ? 0 - (uint64_t)bytes : (uint64_t)bytes).text);
    return out;
}

const struct device *gauge_main_device(const struct member *member)
{
    const struct ledger *ledger = member->ledger;
    const struct oom *oom = member_main_oom(member);

    if (oom)
        return ledger_find_device(ledger, oom->facts.device);
    return ranks_main_device(ledger);
}

void gauge_put_lines(struct page *page, const struct gauge *gauge, unsigned most)
{
    if (!gauge->device) {
        page_wrap(page, INK_DIM, 0,
                  "No GPU or tensor allocation has been seen, so there are no lines to list.");
        return;
    }
    const struct ledger *ledger = gauge->ledger;
    const struct oom *oom = failures_latest(&ledger->failures);
    bool is_over = ledger->process.end_reason || ledger->process.is_dump;
    bool at_peak = !gauge->allocated_bytes || (is_over && !ledger->process.dump);

    if (is_over && !ledger->process.dump && oom && oom->facts.device == gauge->device->facts.id)
        table_sites(page, ledger, "Held at the failure",
                    sites_of_holdings(&ledger->catalog, &oom->holdings), most);
    else
        table_sites(page, ledger, at_peak ? "Held at the peak" : is_over ? "Held at the end" : "Held now",
                    sites_of_tally(&ledger->catalog, &gauge->device->allocated,
                                   at_peak ? MOMENT_PEAK : MOMENT_NOW),
                    most);
}

static void put_finding(struct page *page, enum ink ink, const char *label, const char *text)
{
    page_put(page, ink, "%s: ", label);
    page_wrap(page, INK_PLAIN, 2, text);
}

void gauge_put_findings(struct page *page, const struct job *job, const struct member *member,
                        const struct device *device)
{
    const struct ledger *ledger = member->ledger;
    const struct oom *oom = member_main_oom(member);
    leak_list leaks = device && !oom ? outlook_leaks(ledger, device) : (leak_list){0};

    if (oom) {
        struct verdict verdict = verdict_of(job, member, oom);
        struct explanation explanation = explain_verdict(ledger, oom, &verdict);
        AUTO_FREE char *request = report_request(ledger, oom);
        AUTO_FREE char *text = alloc_printf("it %s. %s", request, explanation.why);

        put_finding(page, INK_RED, "Out of memory", text);
        explanation_free(&explanation);
    }
    if (leaks.count) {
        AUTO_FREE char *text = explain_leak(ledger, leaks.items);
        put_finding(page, INK_YELLOW, "Leak", text);
    }
    VECTOR_FREE(&leaks);
}
