#include "ledger/tally.h"

void tally_list(const struct tally *tally, enum moment moment, holding_list *holdings)
{
    holdings->count = 0;
    VECTOR_EACH(row, &tally->rows) {
        struct share share =
            moment == MOMENT_PEAK ? tally_row_at_peak(row, tally->total.epoch) : row->now;
        if (share.bytes)
            *VECTOR_ADD(holdings) = (struct holding){(uint64_t)(row - tally->rows.items), share};
    }
}
