#version 450
// Counts the steps that each number takes to reach 1.
layout(local_size_x = 16) in;
layout(std430, set = 0, binding = 0) readonly buffer Source { uint numbers[]; };
layout(std430, set = 0, binding = 1) buffer Result { uint counts[]; };

void main() {
    uint n = numbers[gl_GlobalInvocationID.x] % 1000u + 1u;
    uint steps = 0u;
    for (; n != 1u; ++steps) n = (n & 1u) == 0u ? n / 2u : 3u * n + 1u;
    counts[gl_GlobalInvocationID.x] = steps;
}
