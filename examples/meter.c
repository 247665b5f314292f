// A water meter that lives on harvested energy. Its total is in non-volatile memory.
void checkpoint(void);
int read_pulses(void);

int litres;

int main(void) {
    for (int minute = 0; minute < 3; minute++) {
        int pulses = read_pulses();
        checkpoint();
        litres += pulses;
        checkpoint();
    }
    return litres;
}
