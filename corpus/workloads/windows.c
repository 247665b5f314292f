// 256 checkpoints, and in each window a hazard that changes nothing, so that no replay ends the
// search. ROUNDS sets the length of a window.
void checkpoint(void);

int level = 7;

int main(void) {
    unsigned sum = 0;
    for (int window = 0; window < 256; window++) {
        checkpoint();
        level = level | 1;
        for (int round = 0; round < ROUNDS; round++)
            sum += round;
    }
    return sum % 251;
}
