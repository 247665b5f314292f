//: min
$STATIC $T $NAME($T a, $T b)
{
    return a < b ? a : b;
}
//: max
$STATIC $T $NAME($T a, $T b)
{
    return a > b ? a : b;
}
//: abs
$STATIC $U $NAME($T value)
{
    return value < 0 ? -($U)value : ($U)value;
}
//: add_sat
$STATIC $T $NAME($T a, $T b)
{
    $T sum;
    return !__builtin_add_overflow(a, b, &sum) ? sum : b > 0 ? $MOST : ~$MOST;
}
//: sub_sat
$STATIC $T $NAME($T a, $T b)
{
    $T difference;
    return !__builtin_sub_overflow(a, b, &difference) ? difference : b > 0 ? ~$MOST : $MOST;
}
//: mul_hi
// The upper half of the product.
$STATIC $T $NAME($T a, $T b)
{
    const $U mask = ($U)-1 >> $BITS / 2;
    $U low = (($U)a & mask) * (($U)b & mask);
    $T middle = (a >> $BITS / 2) * ($T)(b & mask) + ($T)(low >> $BITS / 2);
    $T other = (b >> $BITS / 2) * ($T)(a & mask) + ($T)(middle & mask);
    return (a >> $BITS / 2) * (b >> $BITS / 2) + (middle >> $BITS / 2) + (other >> $BITS / 2);
}
//: rotate
$STATIC $T $NAME($T value, uint32_t count)
{
    return value << count % $BITS | value >> -count % $BITS;
}
