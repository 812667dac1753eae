/* charts.h: timelines and bars, drawn with characters. */
#pragma once

#include "report/page.h"

#define BAR_COLUMNS 10

struct chart {
    const struct timeline *timeline;
    uint64_t end_ns;
    uint64_t capacity_bytes; /* the top of the axis if the levels come near it; may be UNKNOWN */
    const char *inner_name, *outer_name;
    unsigned rows; /* of a chart that fills the page's width; 0 for the usual small one */
};

void chart_timeline(struct page *page, const struct ledger *ledger, const struct chart *chart);

/* "1.50 GiB  75% ########  ": a size with its share of `total_bytes`, in a fixed width. */
void chart_share(struct page *page, uint64_t bytes, uint64_t total_bytes);
