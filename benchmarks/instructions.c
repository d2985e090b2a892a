/* Runs the vector step that its argument numbers, or none, for instructions.py to count. */
#include <stdlib.h>

#include "base/simd.h"

float floats[4096];
double doubles[512];
int64_t totals[512];
uint8_t bytes[8][512];
const uint8_t *sets[8] = {bytes[0], bytes[1], bytes[2], bytes[3], bytes[4], bytes[5], bytes[6], bytes[6]};
/* The compiler must not know where these point, as it does not in the core. */
float *volatile some_floats = floats;
double *volatile some_doubles = doubles;
uint8_t *volatile first = bytes[0], *volatile second = bytes[1], *volatile out = bytes[7];

int main(int n_arguments, char **arguments) {
    int step = atoi(arguments[n_arguments - 1]), i;
    for (i = 0; i < 100; i++) {
        switch (step) {
        case 1: add_rounded(totals, *some_doubles, some_doubles, 0x1.8p52); break;
        case 2: add_four_products(some_floats, some_floats + 32, 8, some_floats + 2048); break;
        case 3: rows_from_bin(first, *second, *out, out); break;
        case 4: split_rows(first, second, first + 32, out, 32); break;
        case 5: number_rows(sets, 0, out); break;
        case 6: find_in_set(first, second, out, 256); break;
        }
    }
    return 0;
}
