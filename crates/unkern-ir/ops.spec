// The ops of unkern's IR. `cargo xtask codegen` turns this file into src/generated and
// docs/ir-reference.md. The syntax is described in docs/ir.md.

/// The most lanes that a wave has.
const MAX_WAVE_SIZE = 64;
/// The widest integer, in bits.
const MAX_INT_BITS = 128;
/// The widest vector, in bits.
const MAX_VECTOR_BITS = 2048;
/// The number of dimensions of a launch.
const DIMENSIONS = 3;

/// An address space.
enum Space {
    /// Any of the others, told apart by the address.
    generic,
    /// Shared by all work-items and the host.
    global,
    /// Global memory that nothing writes during a launch.
    constant,
    /// Shared by a work-group.
    local,
    /// One work-item's own.
    private,
}

/// Who must see accesses in the order that a fence gives them.
enum Scope {
    /// The work-items of one group.
    group,
    /// Those of all groups.
    device,
    /// Also the host and other devices.
    system,
}

/// Where a result goes that a float cannot hold exactly.
enum Rounding {
    /// To the nearest, and to the even one at a tie.
    nearest,
    /// Toward positive infinity.
    up,
    /// Toward negative infinity.
    down,
    /// Toward zero.
    zero,
}

/// A relation between floats. Those with `o` are false if either is NaN; those with `u` are true.
enum FloatCondition {
    /// Equal.
    oeq,
    /// Less or greater.
    one,
    /// Less.
    olt,
    /// Less or equal.
    ole,
    /// Neither is NaN.
    ord,
    /// Equal, or unordered.
    ueq,
    /// Not equal, or unordered.
    une,
    /// Less, or unordered.
    ult,
    /// Less or equal, or unordered.
    ule,
    /// Either is NaN.
    uno,
}

/// A function that hardware or a library computes to a few units in the last place.
enum Approximation {
    /// `1 / x`.
    reciprocal,
    /// The square root.
    sqrt,
    /// `1 / sqrt(x)`.
    rsqrt,
    /// Two to the power `x`.
    exp2,
    /// The logarithm to base two.
    log2,
    /// The sine of `x` whole turns.
    sin_turns,
    /// The cosine of `x` whole turns.
    cos_turns,
    /// `e` to the power `x`.
    exp,
    /// Ten to the power `x`.
    exp10,
    /// The natural logarithm.
    log,
    /// The logarithm to base ten.
    log10,
    /// The hyperbolic tangent.
    tanh,
}

/// A float that has no type of its own. Those of 8 bits or fewer are OCP's, unless they say otherwise.
enum NarrowFloat {
    /// The upper half of a single.
    bf16,
    /// 8 bits, three of them mantissa. It has NaN, but no infinity.
    e4m3,
    /// 8 bits, two of them mantissa.
    e5m2,
    /// gfx94x's `e4m3`: its bias is one higher, and its only NaN takes the place of negative zero.
    e4m3_fnuz,
    /// The same for `e5m2`, with no infinity.
    e5m2_fnuz,
    /// 6 bits, three of them mantissa. It and the next two have only finite numbers.
    e2m3,
    /// 6 bits, two of them mantissa.
    e3m2,
    /// 4 bits, one of them mantissa.
    e2m1,
    /// 8 bits, three of them mantissa and none a sign. Its last code is NaN.
    ue5m3,
    /// The bits of an `f16`.
    e5m10,
}

/// What an atomic op stores, given the `old` contents and its `value`.
enum AtomicOp {
    /// `value`.
    exchange,
    /// `old + value`.
    add,
    /// `old - value`.
    sub,
    /// `old & value`.
    and,
    /// `old | value`.
    or,
    /// `old ^ value`.
    xor,
    /// The signed minimum.
    smin,
    /// The signed maximum.
    smax,
    /// The unsigned minimum.
    umin,
    /// The unsigned maximum.
    umax,
    /// `old >= value ? 0 : old + 1`.
    increment,
    /// `old == 0 || old > value ? value : old - 1`.
    decrement,
    /// `value - old`.
    reverse_sub,
    /// `old >= value ? old - value : 0`.
    sub_clamp,
    /// `old >= value ? old - value : old`.
    sub_if_fits,
    /// The float sum.
    fadd,
    /// The float minimum.
    fmin,
    /// The float maximum.
    fmax,
    /// The sums of two pairs of 16-bit floats, packed in an `i32`.
    fadd_halves,
    /// The sums of two pairs of bfloat16 values, packed in an `i32`.
    fadd_bfloats,
    /// The float sum, with denormals read and stored as zeros.
    fadd_flushed,
}

/// How the matrices of a product are spread over the lanes of a wave.
enum MatrixLayout {
    /// As for AMD's MFMA, in blocks of 4 by 4.
    mfma4,
    /// As for MFMA, in blocks of 16 by 16.
    mfma16,
    /// As for MFMA, in blocks of 32 by 32.
    mfma32,
    /// As for gfx11's WMMA: every 16 lanes hold both factors whole, and each result has a dword.
    wmma_replicated,
    /// As for gfx12's WMMA.
    wmma,
}

/// The type of a matrix's elements. They are packed into dwords from the low end.
enum MatrixElement {
    /// Signed, of four bits.
    i4,
    /// Unsigned, of four bits.
    u4,
    /// Signed, of eight bits.
    i8,
    /// Unsigned, of eight bits.
    u8,
    /// Signed, of 32 bits.
    i32,
    /// An 8-bit float with three bits of mantissa: gfx94x's in an MFMA, and else OCP's.
    fp8,
    /// The same with two bits of mantissa.
    bf8,
    /// OCP's 8-bit float with three bits of mantissa, in an MFMA.
    e4m3,
    /// The same with two bits of mantissa.
    e5m2,
    /// OCP's 6-bit float with three bits of mantissa.
    e2m3,
    /// The same with two bits of mantissa.
    e3m2,
    /// OCP's 4-bit float.
    e2m1,
    /// A half.
    f16,
    /// The upper half of a single.
    bf16,
    /// A single of which ten bits of mantissa count.
    xf32,
    /// A single.
    f32,
    /// A double.
    f64,
}

/// A fact about the launch, named as in OpenCL.
enum Query {
    /// The work-item's place in its group.
    local_id,
    /// The group's place in the launch.
    group_id,
    /// The number of work-items in a group.
    local_size,
    /// The number of groups.
    num_groups,
    /// The number of work-items in the launch.
    global_size,
    /// The first global id.
    global_offset,
    /// `group_id * local_size + local_id + global_offset`.
    global_id,
    /// The number of dimensions in use.
    work_dim,
    /// The group size that the launch asks for. Its last group may be smaller.
    enqueued_local_size,
    /// `global_size / enqueued_local_size`.
    full_groups,
    /// `global_size % enqueued_local_size`.
    left_over,
}

/// A type of image, named as in OpenCL C.
enum ImageKind {
    /// A row of texels.
    image1d,
    /// A row that lies in a buffer. No sampler reads it.
    image1d_buffer,
    /// Layers that are rows.
    image1d_array,
    /// Rows of texels.
    image2d,
    /// Layers that have rows.
    image2d_array,
    /// Slices that have rows.
    image3d,
    /// Rows of depths, each of which is one float.
    image2d_depth,
    /// Layers that have such rows.
    image2d_array_depth,
}

/// As what source takes the channels of a texel.
enum Texel {
    /// For channels that hold floats or normalised numbers.
    float,
    /// The same, rounded to halves. They are passed as `f32`.
    half,
    /// For signed channels.
    int,
    /// For unsigned channels.
    uint,
}

/// A fact about an image, named as in OpenCL.
enum ImageQuery {
    /// The texels in a row.
    width,
    /// The rows in a slice or a layer.
    height,
    /// The slices.
    depth,
    /// The layers.
    array_size,
    /// A constant such as `CLK_FLOAT`.
    channel_data_type,
    /// A constant such as `CLK_RGBA`.
    channel_order,
}

/// A function of OpenCL C's library, by its name there. C's `math.h` has many of them too.
enum Builtin {
    /// The arc cosine.
    acos,
    /// The inverse hyperbolic cosine.
    acosh,
    /// `acos(x) / π`.
    acospi,
    /// The arc sine.
    asin,
    /// The inverse hyperbolic sine.
    asinh,
    /// `asin(x) / π`.
    asinpi,
    /// The arc tangent.
    atan,
    /// The inverse hyperbolic tangent.
    atanh,
    /// `atan(x) / π`.
    atanpi,
    /// The cube root.
    cbrt,
    /// The cosine.
    cos,
    /// The hyperbolic cosine.
    cosh,
    /// `cos(πx)`.
    cospi,
    /// Radians as degrees.
    degrees,
    /// The error function.
    erf,
    /// `1 - erf(x)`.
    erfc,
    /// `e` to the power `x`.
    exp,
    /// Two to the power `x`.
    exp2,
    /// Ten to the power `x`.
    exp10,
    /// `exp(x) - 1`.
    expm1,
    /// The logarithm of the gamma function's magnitude.
    lgamma,
    /// The natural logarithm.
    log,
    /// The logarithm to base two.
    log2,
    /// The logarithm to base ten.
    log10,
    /// `log(1 + x)`.
    log1p,
    /// The exponent, as a float.
    logb,
    /// Degrees as radians.
    radians,
    /// `1 / x`.
    recip,
    /// The nearest whole number, away from zero at a tie.
    round,
    /// `1 / sqrt(x)`.
    rsqrt,
    /// One with the sign of `x`. A zero stays, and NaN gives zero.
    sign,
    /// The sine.
    sin,
    /// The hyperbolic sine.
    sinh,
    /// `sin(πx)`.
    sinpi,
    /// The square root.
    sqrt,
    /// The tangent.
    tan,
    /// The hyperbolic tangent.
    tanh,
    /// `tan(πx)`.
    tanpi,
    /// The gamma function.
    tgamma,
    /// The angle of the point `(b, a)`.
    atan2,
    /// `atan2(a, b) / π`.
    atan2pi,
    /// `a / b`.
    divide,
    /// `a - b` if that is positive, else zero.
    fdim,
    /// What is left of `a` after a division by `b` that rounds toward zero.
    fmod,
    /// `sqrt(a * a + b * b)`.
    hypot,
    /// The one of greater magnitude.
    maxmag,
    /// The one of smaller magnitude.
    minmag,
    /// The float beside `a`, toward `b`.
    nextafter,
    /// `a` to the power `b`.
    pow,
    /// As `pow`, for an `a` that is not negative.
    powr,
    /// What is left of `a` after a division by `b` that rounds to nearest.
    remainder,
    /// Zero if `b < a`, else one.
    step,
    /// `a * b + c`, with any rounding.
    mad,
    /// `a + (b - a) * c`.
    mix,
    /// Hermite's curve from zero at `a` to one at `b`, at `c`.
    smoothstep,
    /// `a` kept between `b` and `c`; for floats and integers.
    clamp,
    /// A float to the power of an `i32`.
    pown,
    /// The root of a float whose degree is an `i32`.
    rootn,
    /// The exponent, as an `i32`.
    ilogb,
    /// The `i32` that `lgamma_r` stores.
    gamma_sign,
    /// The `i32` that `remquo` stores.
    quotient_bits,
    /// An integer as a float, rounded up.
    convert_rtp,
    /// An integer as a float, rounded down.
    convert_rtn,
    /// An integer as a float, rounded toward zero.
    convert_rtz,
    /// The distance between two integers.
    abs_diff,
    /// The mean of two integers, rounded down.
    hadd,
    /// The mean of two integers, rounded up.
    rhadd,
    /// The product of two integers that fit in 24 bits.
    mul24,
    /// `mul24(a, b) + c`.
    mad24,
    /// `a * b + c`, stopping at either end of the range.
    mad_sat,
    /// The bits of `a` rotated left by `b`.
    rotate,
    /// The bits of `b` where `c` has ones, and of `a` elsewhere.
    bitselect,
    /// The scalar product of two vectors.
    dot,
    /// The length of the difference of two vectors.
    distance,
    /// The Euclidean length of a vector.
    length,
    /// A vector scaled to length one.
    normalize,
    /// The vector product of the first three elements.
    cross,
}

/// Which version of a built-in function is meant.
enum Flavour {
    /// The one for floats at full accuracy, or for unsigned integers.
    plain,
    /// The one for signed integers.
    signed,
    /// The one whose name begins with `half_`.
    half,
    /// The one whose name begins with `native_`.
    native,
    /// The one whose name begins with `fast_`.
    fast,
}

/// What a target's `va_list` is.
enum ArgumentList {
    /// A pointer to the next argument.
    pointer,
    /// The struct of the System V ABI for x86-64.
    x86_64,
    /// The struct of the procedure call standard for AArch64.
    aarch64,
}

/// Arithmetic on integers. They have no sign of their own, and results wrap.
class integer;

/// Adds.
op add<T: Int>(a: T, b: T) -> (sum: T) {
    commutative: true, eval: `a.wrapping_add(b)`, example: `(255_i8, 3_i8) => (2_i8)`,
}
/// Subtracts.
op sub<T: Int>(a: T, b: T) -> (difference: T) {
    eval: `a.wrapping_sub(b)`, example: `(1_i32, 3_i32) => (-2_i32)`,
}
/// Multiplies, and keeps the low half.
op mul<T: Int>(a: T, b: T) -> (product: T) {
    commutative: true, eval: `a.wrapping_mul(b)`, example: `(-3_i16, 5_i16) => (-15_i16)`,
}
/// Multiplies unsigned numbers, and keeps the high half.
op umul_high<T: Int>(a: T, b: T) -> (product: T) {
    commutative: true, require: `t.element_bits() <= 64`,
    eval: `(a * b) >> t.bits()`, example: `(-1_i32, 4_i32) => (3_i32)`,
}
/// Multiplies signed numbers, and keeps the high half.
op smul_high<T: Int>(a: T, b: T) -> (product: T) {
    commutative: true, require: `t.element_bits() <= 64`,
    eval: `((t.signed(a) * t.signed(b)) >> t.bits()) as Bits`, example: `(-1_i32, 4_i32) => (-1_i32)`,
}
/// Divides unsigned numbers. Dividing by zero gives zero.
op udiv<T: Int>(a: T, b: T) -> (quotient: T) {
    eval: `a.checked_div(b).unwrap_or(0)`, example: `(-1_i8, 2_i8) => (127_i8)`,
}
/// Divides signed numbers, rounding toward zero. Dividing by zero gives zero.
op sdiv<T: Int>(a: T, b: T) -> (quotient: T) {
    eval: `if b == 0 { 0 } else { t.signed(a).wrapping_div(t.signed(b)) as Bits }`,
    example: `(-7_i32, 2_i32) => (-3_i32)`, example: `(-128_i8, -1_i8) => (-128_i8)`,
}
/// What `udiv` leaves over. Dividing by zero leaves `a`.
op urem<T: Int>(a: T, b: T) -> (remainder: T) {
    eval: `a.checked_rem(b).unwrap_or(a)`, example: `(7_i32, 4_i32) => (3_i32)`,
}
/// What `sdiv` leaves over; it has the sign of `a`. Dividing by zero leaves `a`.
op srem<T: Int>(a: T, b: T) -> (remainder: T) {
    eval: `if b == 0 { a } else { t.signed(a).wrapping_rem(t.signed(b)) as Bits }`,
    example: `(-7_i32, 4_i32) => (-3_i32)`,
}
/// Adds with carry. `carry` is set when the exact total does not fit in `T`.
op add_carry<T: Int>(a: T, b: T, carry_in: bool = false) -> (sum: T, carry: bools(T)) {
    commutative: true, require: `t.element_bits() <= 64`,
    eval: `{ let total = a + b + Bits::from(carry_in); (total, total > t.mask()) }`,
    example: `(-1_i32, 1_i32, false) => (0_i32, true)`, example: `(1_i32, 1_i32, true) => (3_i32, false)`,
}
/// Subtracts with borrow. `borrow` is set when the exact difference is negative.
op sub_borrow<T: Int>(a: T, b: T, borrow_in: bool = false) -> (difference: T, borrow: bools(T)) {
    require: `t.element_bits() <= 64`,
    eval: `{ let taken = b + Bits::from(borrow_in); (a.wrapping_sub(taken), taken > a) }`,
    example: `(1_i32, 1_i32, true) => (-1_i32, true)`,
}
/// The magnitude of a signed number, as an unsigned one.
op abs<T: Int>(a: T) -> (magnitude: T) {
    eval: `t.signed(a).unsigned_abs()`, example: `(-128_i8) => (128_i8)`,
}
/// The smaller of two unsigned numbers.
op umin<T: Int>(a: T, b: T) -> (least: T) {
    commutative: true, eval: `a.min(b)`, example: `(-1_i32, 2_i32) => (2_i32)`,
}
/// The larger of two unsigned numbers.
op umax<T: Int>(a: T, b: T) -> (most: T) {
    commutative: true, eval: `a.max(b)`, example: `(-1_i32, 2_i32) => (-1_i32)`,
}
/// The smaller of two signed numbers.
op smin<T: Int>(a: T, b: T) -> (least: T) {
    commutative: true, eval: `t.signed(a).min(t.signed(b)) as Bits`, example: `(-1_i32, 2_i32) => (-1_i32)`,
}
/// The larger of two signed numbers.
op smax<T: Int>(a: T, b: T) -> (most: T) {
    commutative: true, eval: `t.signed(a).max(t.signed(b)) as Bits`, example: `(-1_i32, 2_i32) => (2_i32)`,
}
/// Adds unsigned numbers, stopping at the largest.
op uadd_sat<T: Int>(a: T, b: T) -> (sum: T) {
    commutative: true, eval: `a.saturating_add(b).min(t.mask())`, example: `(200_i8, 100_i8) => (255_i8)`,
}
/// Adds signed numbers, stopping at either end of their range.
op sadd_sat<T: Int>(a: T, b: T) -> (sum: T) {
    commutative: true, eval: `t.saturated(t.signed(a).saturating_add(t.signed(b)))`,
    example: `(100_i8, 100_i8) => (127_i8)`,
}
/// Subtracts unsigned numbers, stopping at zero.
op usub_sat<T: Int>(a: T, b: T) -> (difference: T) {
    eval: `a.saturating_sub(b)`, example: `(1_i32, 2_i32) => (0_i32)`,
}
/// Subtracts signed numbers, stopping at either end of their range.
op ssub_sat<T: Int>(a: T, b: T) -> (difference: T) {
    eval: `t.saturated(t.signed(a).saturating_sub(t.signed(b)))`, example: `(-100_i8, 100_i8) => (-128_i8)`,
}

/// Logic and shifts. A shift count is taken modulo the width of the shifted value.
class bits;

/// The bits set in both.
op and<T: Logical>(a: T, b: T) -> (both: T) {
    commutative: true, eval: `a & b`, example: `(12_i32, 10_i32) => (8_i32)`,
}
/// The bits set in either.
op or<T: Logical>(a: T, b: T) -> (either: T) {
    commutative: true, eval: `a | b`, example: `(true, false) => (true)`,
}
/// The bits that differ.
op xor<T: Logical>(a: T, b: T) -> (differing: T) {
    commutative: true, eval: `a ^ b`, example: `(12_i32, 10_i32) => (6_i32)`,
}
/// Flips every bit.
op not<T: Logical>(a: T) -> (flipped: T) {
    eval: `!a`, example: `(true) => (false)`, example: `(<0_i8, 1_i8>) => (<-1_i8, -2_i8>)`,
}
/// Shifts left.
op shl<T: Int>(a: T, count: i32) -> (shifted: T) {
    eval: `a << (count as u32 % t.bits())`, example: `(3_i32, 33_i32) => (6_i32)`,
}
/// Shifts right, bringing in zeros.
op lshr<T: Int>(a: T, count: i32) -> (shifted: T) {
    eval: `a >> (count as u32 % t.bits())`, example: `(-1_i32, 28_i32) => (15_i32)`,
}
/// Shifts right, bringing in copies of the sign.
op ashr<T: Int>(a: T, count: i32) -> (shifted: T) {
    eval: `(t.signed(a) >> (count as u32 % t.bits())) as Bits`, example: `(-8_i64, 2_i32) => (-2_i64)`,
}
/// Shifts the pair `high:low` right, and keeps the low half. With equal halves it rotates.
op funnel_right<T: Int>(high: T, low: T, count: i32) -> (shifted: T) {
    require: `t.element_bits() <= 64`,
    eval: `(high << t.bits() | low) >> (count as u32 % t.bits())`,
    example: `(0x12_i8, 0x34_i8, 4_i32) => (0x23_i8)`,
}
/// Counts the set bits.
op popcount<T: Int>(a: T) -> (count: T) {
    eval: `Bits::from(a.count_ones())`, example: `(-1_i64) => (64_i64)`,
}
/// Counts the zeros above the highest set bit: the whole width, for zero.
op clz<T: Int>(a: T) -> (count: T) {
    eval: `Bits::from(a.leading_zeros() - (Bits::BITS - t.bits()))`,
    example: `(1_i32) => (31_i32)`, example: `(0_i16) => (16_i16)`,
}
/// Counts the zeros below the lowest set bit: the whole width, for zero.
op ctz<T: Int>(a: T) -> (count: T) {
    eval: `Bits::from(a.trailing_zeros().min(t.bits()))`,
    example: `(8_i32) => (3_i32)`, example: `(0_i32) => (32_i32)`,
}
/// Reverses the order of the bits.
op reverse_bits<T: Int>(a: T) -> (reversed: T) {
    eval: `a.reverse_bits() >> (Bits::BITS - t.bits())`, example: `(1_i8) => (0x80_i8)`,
}

/// Comparisons, and choices between values.
class choice;

/// Whether two integers or pointers are equal.
op eq<T: Exact>(a: T, b: T) -> (holds: bools(T)) {
    commutative: true, eval: `a == b`, example: `(1_i32, 1_i32) => (true)`,
}
/// Whether two integers or pointers differ.
op ne<T: Exact>(a: T, b: T) -> (holds: bools(T)) {
    commutative: true, eval: `a != b`, example: `(1_i32, 1_i32) => (false)`,
}
/// `a < b`, unsigned.
op ult<T: Int>(a: T, b: T) -> (holds: bools(T)) { eval: `a < b`, example: `(-1_i32, 1_i32) => (false)` }
/// `a <= b`, unsigned.
op ule<T: Int>(a: T, b: T) -> (holds: bools(T)) { eval: `a <= b`, example: `(1_i32, 1_i32) => (true)` }
/// `a < b`, signed.
op slt<T: Int>(a: T, b: T) -> (holds: bools(T)) {
    eval: `t.signed(a) < t.signed(b)`, example: `(-1_i32, 1_i32) => (true)`,
}
/// `a <= b`, signed.
op sle<T: Int>(a: T, b: T) -> (holds: bools(T)) {
    eval: `t.signed(a) <= t.signed(b)`, example: `(1_i32, -1_i32) => (false)`,
}
/// Compares floats. The two zeros are equal.
op fcmp<T: Float>[condition: FloatCondition](a: T, b: T) -> (holds: bools(T)) {
    eval: `float::compare(condition, t.real(a), t.real(b))`,
    example: `[olt](1.0_f32, 0x7fc00000_f32) => (false)`, example: `[ult](1.0_f32, 0x7fc00000_f32) => (true)`,
}
/// Whether `a` is in one of the classes whose bits are set. From bit 0: signalling NaN, quiet NaN,
/// negative infinity, normal, denormal and zero, then positive zero, denormal, normal and infinity.
op fclass<T: Float>(a: T, classes: i32) -> (holds: bools(T)) {
    eval: `classes >> float::class(t, a) & 1 != 0`, example: `(-0.0_f32, 0x20_i32) => (true)`,
}
/// Chooses between two values.
op select<T: Any>(condition: bool, yes: T, no: T) -> (chosen: T) {
    eval: `if condition { yes } else { no }`, example: `(false, 1_i32, 2_i32) => (2_i32)`,
}
/// Computes as `select` does, and says that the condition is the lane's execution bit: an active
/// lane takes the `new` value and an idle one keeps the `old`. Passes turn it into control flow.
op masked<T: Any>(active: bool, new: T, old: T) -> (kept: T) {
    eval: `if active { new } else { old }`, example: `(true, 1_i32, 2_i32) => (1_i32)`,
}

/// Changes of width and of kind.
class conversion;

/// Widens with zeros. `true` becomes one.
op zext<T: Logical, U: Int>(a: T) -> (wide: U) {
    require: `t.lanes() == u.lanes() && (t.bits() < u.bits() || t.is_bool())`,
    eval: `a`, example: `(-1_i8) => (255_i32)`,
}
/// Widens with copies of the sign. `true` becomes minus one.
op sext<T: Logical, U: Int>(a: T) -> (wide: U) {
    require: `t.lanes() == u.lanes() && (t.bits() < u.bits() || t.is_bool())`,
    eval: `t.signed(a) as Bits`, example: `(-1_i8) => (-1_i32)`,
}
/// Keeps the low bits.
op trunc<T: Int, U: Int>(a: T) -> (narrow: U) {
    require: `t.lanes() == u.lanes() && t.bits() > u.bits()`, eval: `a`, example: `(0x1234_i32) => (0x34_i8)`,
}
/// The upper half.
op high<T: Int>(a: T) -> (upper: half(T)) {
    require: `t.element_bits().is_multiple_of(2)`, eval: `a >> (t.bits() / 2)`, example: `(0x1234_i16) => (0x12_i8)`,
}
/// Splits the second dword of a buffer descriptor into the top of the 48-bit address and the `flags` above it.
/// The passes may require that no sum has carried from one into the other. Unless the access
/// `is_indexed`, they may also take a loaded or passed word for the top of a plain pointer.
op descriptor_parts[is_indexed: bool](word: i32) -> (address: i32, flags: i32) {
    eval: `(word & 0xffff, word >> 16)`, example: `[false](0x40012_i32) => (0x12_i32, 4_i32)`,
}
/// Puts two halves together.
op join<T: Int>(low: T, high: T) -> (whole: double(T)) {
    require: `t.element_bits() * 2 <= MAX_INT_BITS`,
    eval: `high << t.bits() | low`, example: `(0x34_i8, 0x12_i8) => (0x1234_i16)`,
}
/// Reads the bits of an integer as a float, or the other way round.
op bitcast<T: Number, U: Number>(a: T) -> (same: U) {
    require: `t.lanes() == u.lanes() && t.bits() == u.bits()`, eval: `a`, example: `(1.0_f32) => (0x3f800000_i32)`,
}
/// The float nearest to a signed number.
op sitof<T: Int, U: Float>(a: T) -> (nearest: U) {
    require: `t.lanes() == u.lanes()`,
    eval: `float::from_integer(u, t.signed(a) < 0, t.signed(a).unsigned_abs())`, example: `(-2_i32) => (-2.0_f32)`,
}
/// The float nearest to an unsigned number.
op uitof<T: Int, U: Float>(a: T) -> (nearest: U) {
    require: `t.lanes() == u.lanes()`,
    eval: `float::from_integer(u, false, a)`, example: `(-1_i32) => (4294967296.0_f32)`,
}
/// Rounds toward zero to a signed number, stopping at either end of its range. NaN gives zero.
op ftos<T: Float, U: Int>(a: T) -> (whole: U) {
    require: `t.lanes() == u.lanes()`, eval: `u.saturated(t.real(a) as i128)`,
    example: `(-2.5_f32) => (-2_i32)`, example: `(1e20_f32) => (0x7fffffff_i32)`,
}
/// Rounds toward zero to an unsigned number, stopping at either end of its range. NaN gives zero.
op ftou<T: Float, U: Int>(a: T) -> (whole: U) {
    require: `t.lanes() == u.lanes()`, eval: `(t.real(a) as Bits).min(u.mask())`, example: `(-2.5_f32) => (0_i32)`,
}
/// Converts to a float of another width.
op fconvert<T: Float, U: Float>[rounding: Rounding = nearest](a: T) -> (converted: U) {
    require: `t.lanes() == u.lanes() && t != u`, eval: `float::round(u, t.real(a), rounding)`,
    example: `(65520.0_f32) => (0x7c00_f16)`, example: `[rounding=zero](65520.0_f32) => (65504.0_f16)`,
}
/// The bits of the nearest narrow float. What is too large becomes infinity, or NaN if the format
/// has none, or else its largest number.
op narrow_code[format: NarrowFloat](a: f32) -> (code: i32) {
    eval: `format.nearest(Type::F32.real(a))`, example: `[e4m3](-464.0_f32) => (0xfe_i32)`,
    example: `[e4m3_fnuz](248.0_f32) => (0x80_i32)`, example: `[e2m1](100.0_f32) => (7_i32)`,
}
/// Rounds `count` floats at random, as one of AMD's instructions does, and packs their codes from the
/// lowest bit up. The `sources` are singles, or dwords that hold two numbers each. If `scaled`, each is
/// first divided by the power of two that is the exponent of `scale`. The top bits of `seed`, which is
/// changed for each number, are added to the bits that are dropped. A GPU may round the other way.
op stochastic_codes<U: Int>[from: MatrixElement, to: NarrowFloat, count: u32, scaled: bool](seed: i32, scale: f32, sources: ..) -> (codes: U) {
    elements: whole, require: `crate::eval::stochastic::Conversion { from, to, count, scaled }.accepts(&operands[2..], u)`,
    eval: `crate::eval::stochastic::Conversion { from, to, count, scaled }.codes(seed[0], scale[0], sources)`,
    example: `[f32, e4m3, 1, false](0x7fffffff_i32, 1.0_f32, 1.0625_f32) => (0x38_i32)`,
    example: `[f32, e4m3, 1, false](0x80000000_i32, 1.0_f32, 1.0625_f32) => (0x39_i32)`,
    example: `[bf16, e2m1, 2, true](0x80000000_i32, 2.0_f32, 0xc0204020_i32) => (0xa3_i32)`,
}
/// The narrow float in the low bits of `code`.
op narrow_value[format: NarrowFloat](code: i32) -> (wide: f32) {
    eval: `Type::F32.rounded(format.value(code))`, example: `[e2m1](0x3f_i32) => (-6.0_f32)`,
    example: `[e5m2_fnuz](0x7f_i32) => (57344.0_f32)`,
}

/// Arithmetic on floats, as in IEEE 754. No op is fused with another. In a function that flushes
/// denormals, these ops, `fcmp`, `fconvert` and `builtin` read and give them as zeros; `fneg`,
/// `fabs` and `copysign` do not.
class float;

/// Adds.
op fadd<T: Float>(a: T, b: T) -> (sum: T) {
    commutative: true, eval: `t.rounded(t.real(a) + t.real(b))`, example: `(1.5_f16, 2.0_f16) => (3.5_f16)`,
}
/// Subtracts.
op fsub<T: Float>(a: T, b: T) -> (difference: T) {
    eval: `t.rounded(t.real(a) - t.real(b))`, example: `(1.5_f32, 2.0_f32) => (-0.5_f32)`,
}
/// Multiplies.
op fmul<T: Float>(a: T, b: T) -> (product: T) {
    commutative: true, eval: `t.rounded(t.real(a) * t.real(b))`, example: `(1.5_f64, 2.0_f64) => (3.0_f64)`,
}
/// Divides.
op fdiv<T: Float>(a: T, b: T) -> (quotient: T) {
    eval: `t.rounded(t.real(a) / t.real(b))`, example: `(1.0_f32, 3.0_f32) => (0.33333334_f32)`,
}
/// `a * b + c`, rounded once.
op fma<T: Float>(a: T, b: T, c: T) -> (sum: T) {
    commutative: true, eval: `float::fused(t, a, b, c)`,
    example: `(4097.0_f32, 4097.0_f32, -16785408.0_f32) => (1.0_f32)`,
}
/// `fma`, which keeps denormals even in a function that flushes them.
op gradual_fma(a: f32, b: f32, c: f32) -> (sum: f32) {
    commutative: true, eval: `float::fused(Type::F32, a, b, c)`,
    example: `(0x00000001_f32, 2.0_f32, 0.0_f32) => (0x00000002_f32)`,
}
/// `fma` of doubles, rounded as it says.
op directed_fma[rounding: Rounding](a: f64, b: f64, c: f64) -> (sum: f64) {
    eval: `float::directed_fma(rounding, [a, b, c])`,
    example: `[up](1.0_f64, 1.0_f64, 1e-300_f64) => (0x3ff0000000000001_f64)`,
}
/// A denormal becomes the zero of its sign, and all else stays.
op flush<T: Float>(a: T) -> (flushed: T) {
    eval: `float::flush(t, a)`, example: `(0x80000001_f32) => (-0.0_f32)`, example: `(0x0400_f16) => (0x0400_f16)`,
}
/// Flips the sign bit.
op fneg<T: Float>(a: T) -> (negated: T) { eval: `a ^ t.sign_bit()`, example: `(0.0_f32) => (-0.0_f32)` }
/// Clears the sign bit.
op fabs<T: Float>(a: T) -> (magnitude: T) { eval: `a & !t.sign_bit()`, example: `(-2.0_f32) => (2.0_f32)` }
/// The magnitude of `a` with the sign of `b`.
op copysign<T: Float>(a: T, b: T) -> (signed: T) {
    eval: `a & !t.sign_bit() | b & t.sign_bit()`, example: `(2.0_f32, -0.0_f32) => (-2.0_f32)`,
}
/// The smaller one, or the one that is not NaN. Negative zero is the smaller zero.
op fmin<T: Float>(a: T, b: T) -> (least: T) {
    commutative: true, eval: `float::minimum(t, a, b)`, example: `(0x7fc00000_f32, 2.0_f32) => (2.0_f32)`,
}
/// The larger one, or the one that is not NaN. Positive zero is the larger zero.
op fmax<T: Float>(a: T, b: T) -> (most: T) {
    commutative: true, eval: `float::maximum(t, a, b)`, example: `(-0.0_f32, 0.0_f32) => (0.0_f32)`,
}
/// `fmin`, but the first signalling NaN is the result, made quiet.
op fmin_signalling<T: Float>(a: T, b: T) -> (least: T) {
    eval: `float::signalled(t, a, b).unwrap_or(float::minimum(t, a, b))`,
    example: `(1.0_f32, 0x7fa00000_f32) => (0x7fe00000_f32)`, example: `(1.0_f32, 0x7fc00000_f32) => (1.0_f32)`,
}
/// `fmax`, but the first signalling NaN is the result, made quiet.
op fmax_signalling<T: Float>(a: T, b: T) -> (most: T) {
    eval: `float::signalled(t, a, b).unwrap_or(float::maximum(t, a, b))`,
    example: `(0x7d00_f16, 1.0_f16) => (0x7f00_f16)`, example: `(1.0_f32, 2.0_f32) => (2.0_f32)`,
}
/// The square root.
op sqrt<T: Float>(a: T) -> (root: T) { eval: `t.rounded(t.real(a).sqrt())`, example: `(2.25_f32) => (1.5_f32)` }
/// Rounds to a whole number.
op round<T: Float>[rounding: Rounding](a: T) -> (whole: T) {
    eval: `t.rounded(float::whole(t.real(a), rounding))`,
    example: `[nearest](2.5_f32) => (2.0_f32)`, example: `[down](-0.5_f32) => (-1.0_f32)`,
}
/// `a - floor(a)`, kept below one. An infinity gives NaN.
op fract<T: Float>(a: T) -> (fraction: T) {
    eval: `float::fract(t, a)`, example: `(-0.25_f32) => (0.75_f32)`, example: `(-1e-30_f32) => (0.99999994_f32)`,
}
/// `a` times two to the power `exponent`, which is signed.
op ldexp<T: Float>(a: T, exponent: i32) -> (scaled: T) {
    eval: `t.rounded(libm::ldexp(t.real(a), exponent as i32))`, example: `(3.0_f32, -1_i32) => (1.5_f32)`,
}
/// `a` scaled by a power of two to a magnitude from 0.5 up to 1. Zeros, infinities and NaN stay.
op frexp_mantissa<T: Float>(a: T) -> (mantissa: T) {
    eval: `t.rounded(libm::frexp(t.real(a)).0)`, example: `(6.0_f32) => (0.75_f32)`,
}
/// The power of two that `frexp_mantissa` takes out; zero for zeros, infinities and NaN.
op frexp_exponent<T: Float>(a: T) -> (exponent: i32) {
    require: `!t.is_vector()`, eval: `libm::frexp(t.real(a)).1 as Bits`, example: `(6.0_f32) => (3_i32)`,
}
/// An approximation. The evaluator gives the rounded true value. On `f32`, `reciprocal`, `sqrt`,
/// `rsqrt`, `exp2` and `log2` are the GPU's own: they read and give denormals as zeros in every function.
op approximate<T: Float>[function: Approximation](a: T) -> (estimate: T) {
    eval: `float::estimate(t, function, a)`, example: `[exp2](-140.0_f32) => (0.0_f32)`,
    example: `[rsqrt](4.0_f32) => (0.5_f32)`, example: `[sin_turns](0.25_f32) => (1.0_f32)`,
}
/// Scales `a`, which is the numerator or the denominator, so that Newton's steps toward their
/// quotient meet no denormals. `rescale` says that `div_fmas` must undo the scaling.
op div_scale<T: Float>(a: T, denominator: T, numerator: T) -> (scaled: T, rescale: bools(T)) {
    require: `t.element_bits() >= 32`, eval: `division::scale(t, a, denominator, numerator)`,
    example: `(3.0_f32, 3.0_f32, 1.0_f32) => (3.0_f32, false)`,
    example: `(1.0_f32, 1.0_f32, 1e38_f32) => (1.8446744e19_f32, true)`,
}
/// `fma`, which also undoes the scaling of `div_scale` if `rescale` is set. It flushes no operand.
op div_fmas<T: Float>(a: T, b: T, c: T, rescale: bool) -> (sum: T) {
    require: `t.element_bits() >= 32`, eval: `division::fmas(t, a, b, c, rescale)`,
    example: `(0.0_f32, 0.0_f32, 2.0_f32, true) => (3.6893488e19_f32)`,
    example: `(0.0_f32, 0.0_f32, 1.0_f32, true) => (0x1f800000_f32)`,
}
/// Gives an estimated quotient its sign, and its value where zeros, infinities or NaN decide it.
/// An `estimate` that is not finite has overflowed. It is never flushed.
op div_fixup<T: Float>(estimate: T, denominator: T, numerator: T) -> (quotient: T) {
    eval: `division::fixup(t, estimate, denominator, numerator)`,
    example: `(5.0_f32, 0.0_f32, -1.0_f32) => (0xff800000_f32)`,
}
/// The 53-bit `segment` of 2/π that matters for reducing the angle `a`.
op trig_preop(a: f64, segment: i32) -> (part: f64) {
    eval: `float::two_over_pi_segment(a, segment)`, example: `(1.0_f64, 0_i32) => (0.6366197723675813_f64)`,
}

/// Building vectors and taking them apart. Ops of the classes above work on each element.
class vector;

/// Makes a vector of its operands.
op vector<T: Vector>(elements: ..) -> (built: T) {
    elements: whole,
    require: `operands.len() == t.lanes() && operands.iter().all(|&e| e == t.element())`,
    eval: `elements.iter().map(|element| element[0]).collect()`, example: `(1_i8, 2_i8) => (<1_i8, 2_i8>)`,
}
/// One element.
op extract<T: Vector>[index: u32](vector: T) -> (chosen: element(T)) {
    elements: whole, require: `(index as usize) < t.lanes()`,
    eval: `Datum::from_slice(&[vector[index as usize]])`, example: `[1](<1_i8, 2_i8>) => (2_i8)`,
}
/// The element at an index, modulo their number.
op extract_at<T: Vector>(vector: T, index: i32) -> (chosen: element(T)) {
    elements: whole, eval: `Datum::from_slice(&[vector[index[0] as usize % t.lanes()]])`,
    example: `(<1_i8, 2_i8>, 3_i32) => (2_i8)`,
}
/// The vector with one element replaced.
op insert<T: Vector>[index: u32](vector: T, element: element(T)) -> (changed: T) {
    elements: whole, require: `(index as usize) < t.lanes()`,
    eval: `{ let mut changed = Datum::from_slice(vector); changed[index as usize] = element[0]; changed }`,
    example: `[0](<1_i8, 2_i8>, 7_i8) => (<7_i8, 2_i8>)`,
}

/// Addresses and accesses. Memory is little-endian. An access whose `when` is false does nothing,
/// and its result is undefined. In the examples, the byte at each address is that address.
class memory;

/// The pointer with this address.
op int_to_ptr<T: Int, P: Pointer>(address: T) -> (pointer: P) {
    require: `t.bits() == p.bits()`, eval: `address`, example: `(16_i32) => (16_ptr<local>)`,
}
/// The address of a pointer.
op ptr_to_int<P: Pointer>(pointer: P) -> (address: int(P)) {
    eval: `pointer`, example: `(16_ptr<global>) => (16_i64)`,
}
/// Moves a pointer by a signed number of bytes.
op ptr_add<P: Pointer>(pointer: P, bytes: int(P)) -> (moved: P) {
    eval: `pointer.wrapping_add(bytes)`, example: `(16_ptr<global>, -4_i64) => (12_ptr<global>)`,
}
/// Moves a pointer by a signed number of elements of `stride` bytes. The pointer is aligned for them.
op ptr_index<P: Pointer>[stride: u32](pointer: P, index: int(P)) -> (moved: P) {
    require: `stride > 0`, eval: `pointer.wrapping_add(index * Bits::from(stride))`,
    example: `[4](16_ptr<global>, -1_i64) => (12_ptr<global>)`,
}
/// The address of one of the module's globals.
op global_address<P: Pointer>[name: symbol]() -> (pointer: P) {
    effects: launch, eval: `one(machine.symbol_address(name)?)`, example: `["table"]() => (0x100_ptr<constant>)`,
}
/// The start of the kernel's own local memory or of a work-item's private memory. It is address
/// zero of that space.
op segment<P: Pointer>() -> (start: P) {
    effects: launch, require: `matches!(p.space(), Some(Space::Local | Space::Private))`,
    eval: `one(0)`, example: `() => (0_ptr<local>)`,
}
/// The start of an array of so many `bytes` within a `segment`. No access through it leaves it, and
/// none enters it by another way.
op segment_part<P: Pointer>[start: u32, bytes: u32]() -> (first: P) {
    effects: launch, require: `matches!(p.space(), Some(Space::Local | Space::Private)) && bytes > 0`,
    eval: `one(start.into())`, example: `[16, 8]() => (16_ptr<local>)`,
}
/// The high half of every generic address that lies in `space`. The low half is the address there.
/// Two apertures differ in their top six bits, from each other and from the high half of a global address.
op aperture[space: Space]() -> (high: i32) {
    effects: launch, require: `matches!(space, Space::Local | Space::Private)`,
    eval: `one(machine.aperture(space))`, example: `[local]() => (3_i32)`,
}
/// Reads memory. A `volatile` load sees what other work-items have written meanwhile.
op load<P: Pointer, T: Stored>[volatile: bool = false](pointer: P, when: bool = true) -> (loaded: T) {
    effects: read, eval: `memory::load(machine, p, pointer[0], t, when)?`,
    example: `(4_ptr<global>, true) => (0x0504_i16)`, example: `(4_ptr<local>, true) => (<4_i8, 5_i8>)`,
}
/// Writes memory.
op store<P: Pointer, T: Stored>[volatile: bool = false](pointer: P, value: T, when: bool = true) {
    effects: write, eval: `memory::store(machine, p, pointer[0], t, value, when)?`,
    example: `(4_ptr<global>, 7_i16, true) => () does "store 7 at 4"`, example: `(4_ptr<global>, 7_i16, false) => ()`,
}
/// Reads at `offset` in a buffer of `size` bytes. Each element that does not lie wholly inside is zero.
op buffer_load<P: Pointer, T: Number>(base: P, offset: i64, size: i64) -> (loaded: T) {
    effects: read, require: `p == Type::pointer(Space::Global, 64) && [Type::I8, Type::I16, Type::I32, Type::F32].contains(&t.element())`,
    eval: `memory::load_within(machine, base[0], t, [offset[0], size[0]])?`,
    example: `(4_ptr<global>, 2_i64, 3_i64) => (<6_i8, 0_i8>)`,
}
/// Writes those elements that lie wholly inside such a buffer.
op buffer_store<P: Pointer, T: Number>(base: P, value: T, offset: i64, size: i64) {
    effects: write, require: `p == Type::pointer(Space::Global, 64) && [Type::I8, Type::I16, Type::I32, Type::F32].contains(&t.element())`,
    eval: `memory::store_within(machine, base[0], t, value, [offset[0], size[0]])?`,
    example: `(4_ptr<global>, <7_i8, 8_i8>, 2_i64, 3_i64) => () does "store 7 at 6"`,
}
/// Changes memory in one indivisible step, and gives the old contents.
op atomic<P: Pointer, T: Number>[operation: AtomicOp](pointer: P, value: T, when: bool = true) -> (old: T) {
    effects: write, require: `!t.is_vector() && t.is_float() == operation.is_float()`,
    eval: `memory::update(machine, p, pointer[0], t, when, |old| memory::combine(operation, t, old, value[0]))?`,
    example: `[add](4_ptr<global>, 3_i8, true) => (4_i8) does "store 7 at 4"`,
    example: `[increment](4_ptr<global>, 4_i8, true) => (4_i8) does "store 0 at 4"`,
}
/// Stores `new` if memory holds `expected`, in one indivisible step, and gives the old contents.
op compare_swap<P: Pointer, T: Int>(pointer: P, expected: T, new: T, when: bool = true) -> (old: T) {
    effects: write, require: `!t.is_vector()`,
    eval: `memory::update(machine, p, pointer[0], t, when, |old| if old == expected[0] { new[0] } else { old })?`,
    example: `(4_ptr<local>, 4_i8, 9_i8, true) => (4_i8) does "store 9 at 4"`,
}
/// Makes this work-item's earlier accesses visible before its later ones.
op fence[scope: Scope = device]() {
    effects: write, eval: `event(machine, Event::Fence)?`, example: `() => () does "Fence"`,
}

/// The launch, calls, and what else reaches outside a function.
class control;

/// A fact about the launch in one dimension.
op query[what: Query, dimension: u32]() -> (answer: i64) {
    effects: launch, require: `dimension < DIMENSIONS`,
    eval: `one(machine.query(what, dimension))`, example: `[local_size, 1]() => (21_i64)`,
}
/// The address of one of the tables that the launch fills in, such as the kernel's arguments.
op launch_table<P: Pointer>[index: u32]() -> (table: P) {
    effects: launch, eval: `one(machine.launch_table(index)?)`, example: `[1]() => (0x210_ptr<constant>)`,
}
/// Whether this lane holds a work-item. The last wave of a group may have lanes that do not.
op live() -> (holds: bool) { effects: launch, eval: `one(machine.is_live().into())`, example: `() => (true)` }
/// Waits until the whole work-group is here, and makes its accesses visible to it.
op barrier() {
    effects: all, lanes: crosses, eval: `event(machine, Event::Barrier)?`, example: `() => () does "Barrier"`,
}
/// As `barrier`, among the work-items of one wave that run this op together. It is not `certain`
/// if the accesses around it may each belong to one work-item alone.
op wave_barrier[certain: bool = true]() {
    effects: all, lanes: crosses, eval: `event(machine, Event::WaveBarrier)?`, example: `() => () does "WaveBarrier"`,
}
/// The address of one of the module's functions.
op function_address[name: symbol]() -> (address: i64) {
    effects: launch, eval: `one(machine.symbol_address(name)?)`, example: `["helper"]() => (0x100_i64)`,
}
/// Calls the function at an address. In a wave, all lanes make the call together.
op call(address: i64, arguments: ..) -> (..) {
    effects: all, eval: `machine.call(address[0], arguments)?`,
    example: `(0x100_i64, 5_i32) => (5_i32) does "call 256"`,
}

/// Calls a function of one work-item, in the lanes where `when` holds. The others' results are undefined.
op call_if(when: bool, address: i64, arguments: ..) -> (..) {
    effects: all, eval: `if when { machine.call(address[0], arguments)? } else { Datum::new() }`,
    example: `(true, 0x100_i64, 5_i32) => (5_i32) does "call 256"`,
}
/// Stops the program.
op trap(when: bool = true) {
    effects: all, eval: `if when { event(machine, Event::Trap)? } else { Datum::new() }`,
    example: `(true) => () does "Trap"`,
}
/// Stands for an instruction without semantics, with its real inputs and outputs. A function that
/// has one is partial.
op opaque[text: symbol](when: bool, inputs: ..) -> (..) {
    effects: all, eval: `machine.opaque(text, when, inputs)?`,
    example: `["s_mystery"](true, 5_i32) => (5_i32) does "opaque"`,
}
/// Adds a record to the kernel's `printf` buffer, if it fits: the `id` of a format, and the dwords
/// of its arguments.
op printf[id: u32](words: ..) {
    effects: write, require: `operands.iter().all(|&word| word == Type::I32)`,
    eval: `crate::printf::append(machine, id, words)?`, example: `[1](7_i32) => ()`,
}
/// Says that one of the front end's own instructions begins here. Its origin says which.
op mark() { effects: marker, eval: `event(machine, Event::Mark)?`, example: `() => () does "Mark"` }

/// What C and OpenCL C have beyond arithmetic: locals, blocks of memory, variadic calls and a library.
class language;

/// Makes a local variable, which lasts until the function returns or `release` ends it. Its `name`
/// is `function.variable`.
op allocate<P: Pointer>[name: symbol, align: u32](bytes: i64) -> (variable: P) {
    effects: marker, require: `align.is_power_of_two()`, eval: `machine.frame(Frame::Allocate(bytes[0]))?`,
    example: `["main.x", 4](4_i64) => (0x300_ptr<generic>) does "Allocate(4)"`,
}
/// Notes which of the function's variables exist, for `release`.
op stack_top<P: Pointer>() -> (top: P) {
    effects: marker, eval: `machine.frame(Frame::Top)?`, example: `() => (0x300_ptr<generic>) does "Top"`,
}
/// Ends the variables that were made since `stack_top` gave `top`.
op release<P: Pointer>(top: P) {
    effects: write, eval: `machine.frame(Frame::Release(top[0]))?`, example: `(16_ptr<generic>) => () does "Release(16)"`,
}
/// Copies bytes between places that may overlap. Both are multiples of `align`.
op copy_memory<P: Pointer, Q: Pointer>[align: u32](to: P, from: Q, bytes: i64) {
    effects: write, require: `align.is_power_of_two()`,
    eval: `memory::copy(machine, (p, to[0]), (q, from[0]), bytes[0])?`,
    example: `[1](4_ptr<global>, 9_ptr<local>, 1_i64) => () does "store 9 at 4"`,
}
/// Gives bytes one value. They start at a multiple of `align`.
op fill_memory<P: Pointer>[align: u32](to: P, byte: i8, bytes: i64) {
    effects: write, require: `align.is_power_of_two()`, eval: `memory::fill(machine, (p, to[0]), byte[0], bytes[0])?`,
    example: `[1](4_ptr<global>, 7_i8, 1_i64) => () does "store 7 at 4"`,
}
/// Copies elements between global and local memory, once for a whole group that runs this op. In
/// global memory they lie `stride` elements apart. They have arrived after the next `barrier`.
op group_copy<P: Pointer, Q: Pointer>[element_bytes: u32](to: P, from: Q, count: i64, stride: i64) {
    effects: all, require: `element_bytes.is_power_of_two() && element_bytes <= 128`,
    eval: `memory::copy_for_group(machine, (p, to[0]), (q, from[0]), element_bytes, [count[0], stride[0]])?`,
    example: `[4](4_ptr<local>, 8_ptr<global>, 0_i64, 1_i64) => ()`,
}
/// As `call`, for a function that takes any number of arguments after the first `fixed` ones.
op call_variadic[fixed: u32](address: i64, arguments: ..) -> (..) {
    effects: all, require: `(fixed as usize) < operands.len()`, eval: `machine.call(address[0], arguments)?`,
    example: `[1](0x100_i64, 5_i32) => (5_i32) does "call 256"`,
}
/// The same pointer. As an argument that no parameter of a defined function takes, it passes the
/// struct of this many `bytes` that it points to.
op by_value<P: Pointer>[bytes: u32, align: u32](pointer: P) -> (same: P) {
    require: `align.is_power_of_two()`, eval: `pointer`, example: `[24, 8](16_ptr<generic>) => (16_ptr<generic>)`,
}
/// The address of a member of so many `bytes`, at an `offset` in the local that `whole` points to.
/// Accesses through it may reach the other members.
op member<P: Pointer>[offset: u32, bytes: u32](whole: P) -> (part: P) {
    require: `bytes > 0`, eval: `whole.wrapping_add(Bits::from(offset))`,
    example: `[4, 8](16_ptr<generic>) => (20_ptr<generic>)`,
}
/// A value that the front end cannot give, such as a register that the function never sets. A
/// function that uses it is partial.
op unknown<T: Logical>[what: symbol]() -> (value: T) {
    effects: launch, eval: `machine.opaque(what, true, &[&[0]])?`, example: `["r7"]() => (0_i32) does "opaque"`,
}
/// C's `va_start`. An argument in memory is aligned to its size, from a pointer's up to `align`.
op start_arguments<P: Pointer>[layout: ArgumentList, align: u32](list: P) {
    effects: write, require: `align.is_power_of_two()`, eval: `machine.frame(Frame::StartArguments(list[0]))?`,
    example: `[pointer, 4](16_ptr<generic>) => () does "StartArguments(16)"`,
}
/// A function of the library. Only the geometric ones take vectors. The evaluator gives a result
/// at full accuracy for every flavour.
op builtin<T: Number, U: Number>[function: Builtin, flavour: Flavour](first: T, others: ..) -> (result: U) {
    elements: whole, require: `function.accepts(operands, u)`,
    eval: `crate::eval::builtin::evaluate(function, flavour, t, u, first, others)`,
    example: `[hadd, signed](-1_i8, -4_i8) => (-3_i8)`,
    example: `[dot, plain](<1.0_f32, 2.0_f32>, <3.0_f32, 4.0_f32>) => (11.0_f32)`,
    example: `[pown, plain](2.0_f64, -2_i32) => (0.25_f64)`,
    example: `[convert_rtz, plain](-1_i32) => (4294967040.0_f32)`,
}

/// Images and samplers, which are passed as pointers. A place has one coordinate, or is a vector of
/// two or four, with the layer last. A colour has four channels, or is one depth. Outside an image, a read gives zeros and a write does nothing.
class image;

/// A fact about an image.
op query_image<P: Pointer>[what: ImageQuery](image: P) -> (answer: i32) {
    effects: launch, eval: `one(crate::image::access::query(machine, what, image[0])?)`,
    example: `[width](0_ptr<global>) => (0x2b2a2928_i32)`,
}
/// The texel at a place.
op read_image<P: Pointer, C: Int, T: Number>[kind: ImageKind, texel: Texel](image: P, place: C, when: bool = true) -> (color: T) {
    effects: read, require: `kind.is_place(c) && Some(t) == kind.color(texel)`,
    eval: `crate::image::access::read(machine, (kind, texel), image[0], None, (c, place), when)?`,
    example: `[image1d, int](0_ptr<global>, 1_i32, false) => (<0_i32, 0_i32, 0_i32, 0_i32>)`,
}
/// What a sampler finds at a place. A constant sampler is 16 times its flags in OpenCL C.
op sample_image<P: Pointer, Q: Pointer, C: Number, T: Number>[kind: ImageKind, texel: Texel](image: P, sampler: Q, place: C, when: bool = true) -> (color: T) {
    effects: read, require: `kind != ImageKind::Image1dBuffer && kind.is_place(c) && Some(t) == kind.color(texel)`,
    eval: `crate::image::access::read(machine, (kind, texel), image[0], Some(sampler[0]), (c, place), when)?`,
    example: `[image1d, int](0_ptr<global>, 0x120_ptr<global>, 1.5_f32, false) => (<0_i32, 0_i32, 0_i32, 0_i32>)`,
}
/// Replaces the texel at a place.
op write_image<P: Pointer, C: Int, T: Number>[kind: ImageKind, texel: Texel](image: P, place: C, color: T, when: bool = true) {
    effects: write, require: `kind.is_place(c) && Some(t) == kind.color(texel)`,
    eval: `crate::image::access::write(machine, (kind, texel), image[0], place, color, when)?`,
    example: `[image1d, int](0_ptr<global>, 1_i32, <1_i32, 2_i32, 3_i32, 4_i32>, false) => ()`,
}
/// A dword of what AMD's runtime passes for an image or a sampler. Source cannot name it.
op descriptor_word<P: Pointer>[index: u32](handle: P) -> (word: i32) {
    effects: launch,
    eval: `one(machine.load(Space::Global, (handle[0] as u64).wrapping_add(4 * u64::from(index)), 4)?)`,
    example: `[1](0_ptr<constant>) => (0x07060504_i32)`,
}
/// A read by one of AMD's instructions, whose `form` has a bit for each kind of image that it takes,
/// 256 for a sampler and 512 for halves. The words are the image's descriptor, the sampler's, and the
/// coordinates. It gives the bits of floats or integers, as the image has them.
op read_resource<T: Vector>[form: u32](when: bool, words: ..) -> (color: T) {
    effects: read, require: `t == Texel::Uint.color() && crate::image::amd::Form(form).fits(false, operands)`,
    eval: `crate::image::amd::read(machine, crate::image::amd::Form(form), when, words)?`,
    example: `[2](false, 0_i32, 0_i32, 0_i32, 0_i32, 1_i32) => (<0_i32, 0_i32, 0_i32, 0_i32>)`,
}
/// A write by such an instruction. The words are the image's descriptor, four channels, and the
/// coordinates.
op write_resource[form: u32](when: bool, words: ..) {
    effects: write, require: `crate::image::amd::Form(form).fits(true, operands)`,
    eval: `crate::image::amd::write(machine, crate::image::amd::Form(form), when, words)?`,
    example: `[2](false, 0_i32, 0_i32, 0_i32, 0_i32, 1_i32, 2_i32, 3_i32, 4_i32, 0_i32) => ()`,
}

/// Ops that know about the lanes of a wave. `active` is the execution bit under which the op ran.
/// In the examples, braces list a value for each lane of a small wave.
class wave;

/// The mask with one bit for each active lane in which `condition` holds.
op ballot<T: Int>(condition: bool, active: bool = true) -> (mask: T) {
    lanes: crosses, require: `!t.is_vector() && t.bits() <= MAX_WAVE_SIZE`,
    eval: `wave::ballot(condition) & wave::ballot(active)`,
    example: `({true, false, true, true}, {true, true, true, false}) => (5_i32)`,
}
/// Whether `condition` holds in any lane.
op any_lane(condition: bool) -> (holds: bool) {
    lanes: crosses, eval: `wave::ballot(condition) != 0`, example: `({false, true}) => (true)`,
}
/// This lane's bit of a mask.
op lane_bit<T: Int>(mask: T) -> (set: bool) {
    lanes: positional, require: `!t.is_vector()`,
    eval: `mask[lane] >> lane & 1 != 0`, example: `(2_i32) => ({false, true, false})`,
}
/// Counts the bits of `mask` that belong to lanes below this one. Its bit 0 is lane `first`.
op count_below[first: u32](mask: i32) -> (count: i32) {
    lanes: positional, require: `first == 0 || first == 32`,
    eval: `Bits::from((mask[lane] & ((1 << lane.saturating_sub(first as usize)) - 1)).count_ones())`,
    example: `[0](5_i32) => ({0_i32, 1_i32, 1_i32, 2_i32})`,
}
/// `value` as one lane has it, whether that lane is active or not. `index` wraps.
op read_lane(value: i32, index: i32) -> (read: i32) {
    lanes: crosses, eval: `value[index[lane] as usize % value.len()]`, example: `({7_i32, 8_i32}, 1_i32) => (8_i32)`,
}
/// `value` in one lane, and `old` in all others. `index` wraps.
op write_lane(old: i32, value: i32, index: i32) -> (written: i32) {
    lanes: positional, eval: `if index[lane] as usize % old.len() == lane { value[lane] } else { old[lane] }`,
    example: `(0_i32, 9_i32, 1_i32) => ({0_i32, 9_i32})`,
}
/// `value` as the first active lane has it, or lane 0 if none is active.
op read_first_lane(value: i32, active: bool) -> (read: i32) {
    lanes: crosses, eval: `value[active.iter().position(|&bit| bit != 0).unwrap_or(0)]`,
    example: `({7_i32, 8_i32}, {false, true}) => (8_i32)`,
}
/// Moves `value` between lanes by AMD's DPP `control` code. A lane outside `rows` or `banks` gives
/// `old`. So does one whose source is missing or idle, unless `zero_fill` makes that zero.
op dpp[control: u32, rows: u32 = 15, banks: u32 = 15, zero_fill: bool = false](value: i32, old: i32, active: bool) -> (moved: i32) {
    lanes: crosses, require: `wave::is_dpp_control(control) && rows < 16 && banks < 16`,
    eval: `wave::dpp(control, rows, banks, lane, active).pick(value, old[lane], zero_fill)`,
    example: `[0x111]({1_i32, 2_i32, 3_i32, 4_i32}, 9_i32, true) => ({9_i32, 1_i32, 2_i32, 3_i32})`,
}
/// Moves `value` within each group of eight lanes; `selectors` has three bits for each. An idle
/// source gives zero.
op dpp8[selectors: u32](value: i32, active: bool) -> (moved: i32) {
    lanes: crosses, eval: `wave::fetch(value, active, lane & !7 | (selectors as usize >> (lane % 8 * 3) & 7))`,
    example: `[1]({1_i32, 2_i32}, true) => ({2_i32, 1_i32})`,
}
/// Gives each `group` of lanes, a quad or a row, the `value` of its lane `index`. That must be the same in
/// all lanes. An idle source gives zero.
op share_lane<T: Number>[group: u32](value: T, index: i32, active: bool) -> (shared: T) {
    lanes: crosses, require: `matches!(group, 4 | 16) && t.bits() == 32 && !t.is_vector()`,
    eval: `wave::fetch(value, active, lane - lane % group as usize + index[lane] as usize % group as usize)`,
    example: `[4]({1_i32, 2_i32}, 1_i32, true) => ({2_i32, 2_i32})`,
}
/// Moves `value` between lanes by the `pattern` of AMD's `ds_swizzle_b32`. An idle source gives zero.
op swizzle[pattern: u32](value: i32, active: bool) -> (moved: i32) {
    lanes: crosses, require: `pattern < 0xc000`, eval: `wave::fetch(value, active, wave::swizzle_source(pattern, lane))`,
    example: `[0x41f]({1_i32, 2_i32}, true) => ({2_i32, 1_i32})`,
}
/// Fetches `value` from lane `address / 4`, which wraps. An idle source gives zero.
op gather_lanes(address: i32, value: i32, active: bool) -> (fetched: i32) {
    lanes: crosses, eval: `wave::fetch(value, active, address[lane] as usize / 4 % value.len())`,
    example: `({4_i32, 0_i32}, {7_i32, 8_i32}, true) => ({8_i32, 7_i32})`,
}
/// Exchanges `value` between the lower and the upper half of the wave, as `v_permlane64_b32` does.
/// An idle source gives zero.
op swap_halves(value: i32, active: bool) -> (moved: i32) {
    lanes: crosses, eval: `wave::fetch(value, active, lane ^ (value.len() / 2))`,
    example: `({7_i32, 8_i32}, true) => ({8_i32, 7_i32})`,
}
/// Sends `value` to lane `address / 4`, which wraps. The highest sender wins, and a lane that is
/// sent nothing gives zero.
op scatter_lanes(address: i32, value: i32, active: bool) -> (received: i32) {
    lanes: crosses, eval: `wave::receive(address, value, active, lane)`,
    example: `(4_i32, {7_i32, 8_i32}, true) => ({0_i32, 8_i32})`,
}
/// `a * b + c`, for matrices whose product sums `depth` terms. `control` has MFMA's `cbsz`, `abid`
/// and `blgp` at bits 0, 3 and 7. `clamp` saturates an integer sum. Where a 16-bit sum has a dword
/// to itself, `high` picks its half, and the other is that of `c`. Idle lanes take part too.
op matrix_product<F: Int, T: Number>[layout: MatrixLayout, left: MatrixElement, right: MatrixElement, total: MatrixElement, depth: u32, control: u32 = 0, clamp: bool = false, high: bool = false](a: F, b: F, c: T, active: bool) -> (sum: T) {
    lanes: crosses, require: `f.element_bits() == 32 && t.element_bits() == 32 && depth <= 128`,
    eval: `crate::eval::matrix::Product { layout, factors: [left, right], total, depth: depth as usize, control: control as usize, clamps: clamp, high }.dword(&[a, b, c], active.len(), lane)`,
    example: `[mfma4, i8, i8, i32, 4]({0x0102_i32, 0_i32, 0_i32, 0_i32}, {1_i32, 2_i32, 0x100_i32, -1_i32}, 10_i32, true) => ({12_i32, 14_i32, 11_i32, 7_i32})`,
}
/// A `matrix_product` whose `a` holds two of every four terms. From its lowest bits up, `indices`
/// has two bits for each element of `a`, which say which of the four it is.
op sparse_matrix_product<F: Int, G: Int, T: Number, U: Int>[layout: MatrixLayout, left: MatrixElement, right: MatrixElement, total: MatrixElement, depth: u32, clamp: bool = false](a: F, b: G, c: T, indices: U, active: bool) -> (sum: T) {
    lanes: crosses, require: `f.element_bits() == 32 && g.element_bits() == 32 && t.element_bits() == 32 && u.element_bits() == 32 && u.lanes() <= 2 && depth <= 128`,
    eval: `crate::eval::matrix::Product { layout, factors: [left, right], total, depth: depth as usize, control: 0, clamps: clamp, high: false }.dword(&[a, b, c, indices], active.len(), lane)`,
    example: `[mfma4, i8, i8, i32, 4]({0x0102_i32, 0_i32, 0_i32, 0_i32}, {1_i32, 0x100_i32, 0x10000_i32, 0x1000000_i32}, 10_i32, 0xd_i32, true) => ({10_i32, 12_i32, 10_i32, 11_i32})`,
}
/// A `matrix_product` of singles, as for `v_mfma_scale` and `v_wmma_scale`. Every 32 terms of a row of
/// `a`, or of a column of `b`, are multiplied by two to the power of a byte less 127. An MFMA takes the
/// lowest byte from each lane. A WMMA takes all from one lane, and with eight, each is for 16 terms.
/// For `a`, bit 0 of `control` chooses the upper 16 lanes, bit 1 unsigned bytes in `e5m3`, and bit 2 bytes
/// in `e4m3`. For `b` they are bits 4 to 6.
op scaled_matrix_product<F: Int, T: Number, U: Int>[layout: MatrixLayout, left: MatrixElement, right: MatrixElement, control: u32 = 0](a: F, b: F, c: T, scale_a: U, scale_b: U, active: bool) -> (sum: T) {
    lanes: crosses, require: `f.element_bits() == 32 && t.element_bits() == 32 && u.element_bits() == 32 && u.lanes() <= 2`,
    eval: `crate::eval::matrix::Product::scaled(layout, [left, right], control).dword(&[a, b, c, scale_a, scale_b], active.len(), lane)`,
    example: `[mfma32, e2m1, e2m1](2_i32, 3_i32, 0_i32, 128_i32, 127_i32, true) => (0x40400000_i32)`,
}
/// Transposes square tiles of elements of so many `bits`, each lane's `row` being a row of one. The
/// bits of a lane's number that are set in `rows` say which row, and its other bits which tile. The
/// columns of each tile go to lanes that follow one another. An idle source gives zero.
op transpose_lanes<T: Int>[bits: u32, rows: u32](row: T, active: bool) -> (column: T) {
    lanes: crosses, require: `t.element_bits() == 32 && t.is_vector() && matches!(bits, 4 | 6 | 8 | 16) && rows < 32 && t.bits() == bits << rows.count_ones()`,
    eval: `wave::transposed(bits as usize, rows as usize, row, active, lane)`,
    example: `[16, 3](<{0x10000_i32, 0x50004_i32, 0x90008_i32, 0xd000c_i32}, {0x30002_i32, 0x70006_i32, 0xb000a_i32, 0xf000e_i32}>, true) => (<{0x40000_i32, 0x50001_i32, 0x60002_i32, 0x70003_i32}, {0xc0008_i32, 0xd0009_i32, 0xe000a_i32, 0xf000b_i32}>)`,
}
/// Fetches `value` from this row of 16 lanes, or with `across` from its partner row. `selectors`
/// has four bits for each lane. An idle source gives `old`, or zero with `zero_fill`, unless
/// `fetch_idle` reads it all the same.
op permute_row[across: bool, fetch_idle: bool = false, zero_fill: bool = false](value: i32, old: i32, selectors: i64, active: bool) -> (fetched: i32) {
    lanes: crosses,
    eval: `wave::row_source(across, fetch_idle, selectors[lane], lane, active).pick(value, old[lane], zero_fill)`,
    example: `[false]({7_i32, 8_i32}, 0_i32, 1_i64, true) => ({8_i32, 7_i32})`,
}
