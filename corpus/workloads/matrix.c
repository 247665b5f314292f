// Floats in two-dimensional arrays.
enum { SIZE = 110 };
static double a[SIZE][SIZE], b[SIZE][SIZE];

int main(void) {
    for (int i = 0; i < SIZE * SIZE; i++)
        a[i / SIZE][i % SIZE] = i % 17 / 4.0;
    for (int row = 0; row < SIZE; row++)
        for (int column = 0; column < SIZE; column++)
            for (int k = 0; k < SIZE; k++)
                b[row][column] += a[row][k] * a[k][column];
    return (int)b[SIZE - 1][SIZE / 2] % 251;
}
