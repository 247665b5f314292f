// The nearest point in an implicit tree that splits on each axis in turn, with an explicit stack.
// launch: global 64; local 64 | 16
// arg points: [63] grid -8 8 0.25
// arg queries: [64] grid -8 8 0.25
// arg nearest, distances: [64]
// arg numPoints: 63 | 40
// arg maxRadius: 3 | 20
#define STACK_SIZE 8
#define LEFT_CHILD(n) (2 * (n) + 1)
#define NO_POINT -1

typedef struct
{
    int node;
    float planeDist2;
} StackEntry;

float component(float3 v, int axis)
{
    return axis == 0 ? v.x : (axis == 1 ? v.y : v.z);
}

__kernel void FindNearest(__global const float3* points, int numPoints, __global const float3* queries,
                          float maxRadius, __global int* nearest, __global float* distances)
{
    const int gid = get_global_id(0);
    const float3 q = queries[gid];

    StackEntry stack[STACK_SIZE];
    int top = 0;
    stack[top++] = (StackEntry){ 0, 0.f };

    int bestIdx = NO_POINT;
    float best2 = maxRadius * maxRadius;

    while (top > 0)
    {
        const StackEntry entry = stack[--top];
        if (entry.planeDist2 >= best2)
            continue;

        for (int node = entry.node; node < numPoints;)
        {
            const float3 d = q - points[node];
            const float dist2 = dot(d, d);
            if (dist2 < best2)
            {
                best2 = dist2;
                bestIdx = node;
            }

            const float side = component(d, (31 - clz(node + 1)) % 3);
            const int farChild = LEFT_CHILD(node) + (side <= 0.f);
            if (farChild < numPoints && top < STACK_SIZE)
                stack[top++] = (StackEntry){ farChild, side * side };
            node = LEFT_CHILD(node) + (side > 0.f);
        }
    }

    nearest[gid] = bestIdx;
    distances[gid] = bestIdx == NO_POINT ? maxRadius : sqrt(best2);
}
