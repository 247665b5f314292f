// Full search for the best match of each 8x8 block, a candidate to a work-item.
// launch: global 24 16; local 8 8
// arg cur, ref: [384] range 0 255
// arg mvs: [12] as short2
// arg stride: 24
// arg height: 16
// arg lambda: 4 | 60 | 0
#define BLOCK 8
#define RANGE 4

typedef struct { short2 mv; ushort cost; ushort zero_cost; } block_mv;

uint sad_8x8( const global uchar *a, const global uchar *b, int stride )
{
    ushort8 acc = 0;
    for( int y = 0; y < BLOCK; y++, a += stride, b += stride )
        acc += convert_ushort8( abs_diff( vload8( 0, a ), vload8( 0, b ) ) );
    ushort4 s = acc.lo + acc.hi;
    return s.x + s.y + s.z + s.w;
}

uint mv_bits( int v )
{
    return 2 * (31 - clz( 2 * abs( v ) + 1 )) + 1;
}

__kernel void motion_search( const global uchar *cur, const global uchar *ref, global block_mv *mvs,
                             int stride, int height, int lambda )
{
    local uint best;
    int bx = get_group_id( 0 ) * BLOCK, by = get_group_id( 1 ) * BLOCK;
    int dx = (int)get_local_id( 0 ) - RANGE, dy = (int)get_local_id( 1 ) - RANGE;
    bool centre = !dx && !dy;
    uint cost = 0;

    if( centre )
        best = UINT_MAX;
    barrier( CLK_LOCAL_MEM_FENCE );

    if( bx + dx >= 0 && by + dy >= 0 && bx + dx + BLOCK <= stride && by + dy + BLOCK <= height )
    {
        cost = sad_8x8( cur + by * stride + bx, ref + (by + dy) * stride + bx + dx, stride );
        cost += lambda * (mv_bits( dx ) + mv_bits( dy ));
        atomic_min( &best, cost << 8 | (dy + RANGE) << 4 | (dx + RANGE) );
    }
    barrier( CLK_LOCAL_MEM_FENCE );

    if( centre )
    {
        global block_mv *out = mvs + get_group_id( 1 ) * get_num_groups( 0 ) + get_group_id( 0 );
        out->mv = (short2)( (short)(best & 15), (short)(best >> 4 & 15) ) - (short)RANGE;
        out->cost = best >> 8;
        out->zero_cost = cost;
    }
}
