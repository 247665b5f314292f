// Shifts and branches, bit by bit.
int main(void) {
    unsigned crc = ~0u;
    for (unsigned i = 0; i < 300000; i++) {
        crc ^= i & 255;
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 1 ? crc >> 1 ^ 0xedb88320 : crc >> 1;
    }
    return crc % 251;
}
