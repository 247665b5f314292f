//: funnel_right
// The low half of the pair high:low, shifted right.
$STATIC $T $NAME($T high, $T low, $UINT count)
{
    count %= $BITS;
    return count == 0 ? low : (high << ($BITS - count)) | (low >> count);
}
//: reverse_bits
$STATIC $T $NAME($T value)
{
    $T reversed = 0;
    for ($UINT bit = 0; bit < $BITS; bit++)
        reversed = (reversed << 1) | ((value >> bit) & 1);
    return reversed;
}
