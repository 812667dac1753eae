#include "loader/exports.h"

#include <string.h>

#define VERSION_HIDDEN 0x8000

struct tables {
    const ElfW(Sym) * symbols;
    const char *strings;
    const uint32_t *gnu_hash, *sysv_hash;
    const ElfW(Versym) * versions;
    const ElfW(Verdef) * definitions;
};

static struct tables read_tables(const struct object *object)
{
    struct tables tables = {0};

    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates some of these entries in place, and not others. */
        uintptr_t value = entry->d_un.d_ptr;
        const void *address = (const void *)(value < object->start ? value + object->bias : value);

        switch (entry->d_tag) {
        case DT_SYMTAB:
            tables.symbols = address;
            break;
        case DT_STRTAB:
            tables.strings = address;
            break;
        case DT_GNU_HASH:
            tables.gnu_hash = address;
            break;
        case DT_HASH:
            tables.sysv_hash = address;
            break;
        case DT_VERSYM:
            tables.versions = address;
            break;
        case DT_VERDEF:
            tables.definitions = address;
            break;
        default:
            break;
        }
    }
    return tables;
}

static const char *version_name(const struct tables *tables, unsigned index)
{
    const ElfW(Verdef) *definition = tables->definitions;

    while (definition && definition->vd_ndx != index)
        definition = definition->vd_next
                         ? (const void *)((const char *)definition + definition->vd_next)
                         : NULL;
    if (!definition)
        return "";
    const ElfW(Verdaux) *name = (const void *)((const char *)definition + definition->vd_aux);
    return tables->strings + name->vda_name;
}

static bool matches(const struct tables *tables, uint32_t index, const char *name,
                    const char *version)
{
    const ElfW(Sym) *symbol = &tables->symbols[index];
    unsigned defined_as = tables->versions ? tables->versions[index] : VER_NDX_GLOBAL;

    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ||
        strcmp(tables->strings + symbol->st_name, name) != 0)
        return false;
    if (!version || defined_as <= VER_NDX_GLOBAL)
        return !(defined_as & VERSION_HIDDEN);
    return strcmp(version_name(tables, defined_as & ~VERSION_HIDDEN), version) == 0;
}

static uint32_t search_gnu_hash(const struct tables *tables, const char *name, const char *version)
{
    const uint32_t *header = tables->gnu_hash;
    uint32_t bucket_count = header[0], first_symbol = header[1], hash = 5381;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(header + 4) + header[2]);
    const uint32_t *chain = buckets + bucket_count;

    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t link = chain[index - first_symbol];
        if ((link | 1) == (hash | 1) && matches(tables, index, name, version))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

/* Few objects have only the old table, so its symbol count is all that we take from it. */
static uint32_t search_all(const struct tables *tables, const char *name, const char *version)
{
    for (uint32_t index = 1; tables->sysv_hash && index < tables->sysv_hash[1]; index++)
        if (matches(tables, index, name, version))
            return index;
    return 0;
}

void *exports_find(const struct object *object, const struct wanted *wanted)
{
    struct tables tables = read_tables(object);

    if (!tables.symbols || !tables.strings)
        return NULL;
    uint32_t index = tables.gnu_hash ? search_gnu_hash(&tables, wanted->name, wanted->version)
                                     : search_all(&tables, wanted->name, wanted->version);
    const ElfW(Sym) *symbol = &tables.symbols[index];

    /* What we want from a named library is a function; some loaders give variables the same names.
     */
    if (!index || (wanted->library && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT))
        return NULL;
    return (void *)(object->bias + symbol->st_value);
}

bool exports_needs(const struct object *object, const char *path)
{
    const char *strings = read_tables(object).strings, *slash = strrchr(path, '/');

    for (const ElfW(Dyn) *entry = object->dynamic; strings && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            (strcmp(strings + entry->d_un.d_val, path) == 0 ||
             (slash && strcmp(strings + entry->d_un.d_val, slash + 1) == 0)))
            return true;
    return false;
}
