// A variable that is first set inside a loop, and read after a jump to the loop around it.
#include <stdio.h>

int numbers[4] = {11, 22, 33, 44};
volatile int count = 3;

int main(void)
{
    int last, round = 0, n = count;
again:
    for (;;) {
        int number = 0;
        for (int k = 0; k < n; k++) {
            number = numbers[k];
            if (round > 0)
                printf("%d ", last);
            if (round == k) {
                last = number;
                round++;
                goto again;
            }
        }
        last = number;
        round += 2;
        printf("|");
        if (round >= 6)
            break;
    }
    printf("\n");
    return 0;
}
