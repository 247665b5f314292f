// Pointers, structs and the heap.
#include <stdlib.h>

struct node { struct node *sides[2]; unsigned key; };

static unsigned drop(struct node *node) {
    if (!node)
        return 0;
    unsigned sum = drop(node->sides[0]) * 3 + node->key + drop(node->sides[1]);
    free(node);
    return sum;
}

int main(void) {
    unsigned state = 1, sum = 0;
    for (int round = 0; round < 40; round++) {
        struct node *root = NULL;
        for (int i = 0; i < 3000; i++) {
            struct node **place = &root;
            state = state * 1664525 + 1013904223;
            while (*place)
                place = &(*place)->sides[state > (*place)->key];
            *place = calloc(1, sizeof **place);
            (*place)->key = state;
        }
        sum += drop(root);
    }
    return sum % 251;
}
