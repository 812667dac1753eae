#include "analysis/categories.h"

#include "ledger/traits.h"

const char *category_name(enum category category)
{
    static const char *const names[] = {"parameters",  "gradients",     "optimizer_state",
                                        "activations", "temporaries",   "inputs",
                                        "workspaces",  "communication", "other"};
    return names[category];
}

/* Outside any module: the loop's own lines. */
static enum category category_in_the_loop(const struct stack *stack)
{
    if (stack->traits & TRAIT_CREATES)
        return stack->steps_seen > 1 && stack->was_freed ? CATEGORY_INPUTS : CATEGORY_OTHER;
    if (stack->steps_seen > 1 && stack->was_freed && stack->judged)
        return stack->survived ? CATEGORY_ACTIVATIONS : CATEGORY_TEMPORARIES;
    return CATEGORY_OTHER;
}

enum category category_of(const struct catalog *catalog, uint64_t id)
{
    const struct stack *stack = catalog_stack(catalog, id);

    if (stack->traits & TRAIT_WORKSPACE)
        return CATEGORY_WORKSPACES;
    if (stack->traits & TRAIT_COMMUNICATION)
        return CATEGORY_COMMUNICATION;
    if (stack->traits & TRAIT_STATE)
        return CATEGORY_OPTIMIZER_STATE;
    if (stack->traits & TRAIT_PARAMETER)
        return CATEGORY_PARAMETERS;
    if (stack->phase == PHASE_OTHER)
        return category_in_the_loop(stack);
    if (stack->judged && !stack->survived)
        return CATEGORY_TEMPORARIES;
    if (stack->phase == PHASE_FORWARD)
        return CATEGORY_ACTIVATIONS;
    if (!stack->survived) /* its phase has never ended, so there is no telling */
        return CATEGORY_OTHER;
    return stack->phase == PHASE_BACKWARD ? CATEGORY_GRADIENTS : CATEGORY_OPTIMIZER_STATE;
}

struct categories categories_of(const struct catalog *catalog, const holding_list *holdings)
{
    struct categories categories = {0};

    VECTOR_EACH(holding, holdings)
        categories.bytes[category_of(catalog, holding->stack)] += holding->share.bytes;
    return categories;
}

static int compare_groups(const void *a, const void *b)
{
    const struct group *left = a, *right = b;
    return COMPARE(right->share.bytes, left->share.bytes) ?: strcmp(left->name, right->name);
}

group_list groups_of(const struct catalog *catalog, const holding_list *holdings, enum grouping by)
{
    group_list groups = {0};

    VECTOR_EACH(holding, holdings) {
        const struct stack *stack = catalog_stack(catalog, holding->stack);
        const char *name = by == BY_CATEGORY
                               ? category_name(category_of(catalog, holding->stack))
                               : catalog_text(catalog, by == BY_OP      ? stack->op
                                                       : by == BY_OWNER ? stack->owner
                                                                        : stack->module);
        size_t at = 0;

        while (at < groups.count && groups.items[at].name != name) /* names are interned */
            at++;
        if (at == groups.count)
            VECTOR_ADD(&groups)->name = name;
        groups.items[at].share.bytes += holding->share.bytes;
        groups.items[at].share.count += holding->share.count;
    }
    VECTOR_SORT(&groups, compare_groups);
    return groups;
}
