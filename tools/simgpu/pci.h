/* pci.h: the simulated cards differ only in their bus. */
#pragma once

#include <stdlib.h>
#include <string.h>

/* The bus in "[domain:]bus:device[.function]", or 0 if the rest isn't all zeros. */
static inline unsigned long pci_bus_of(const char *text)
{
    char *end;
    if (strchr(text, ':') != strrchr(text, ':')) {
        if (strtoul(text, &end, 16) != 0 || *end != ':')
            return 0;
        text = end + 1;
    }
    unsigned long bus = strtoul(text, &end, 16);
    return *end == ':' && !end[1 + strspn(end + 1, "0.")] ? bus : 0;
}
