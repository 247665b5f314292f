// Batched tridiagonal systems, interleaved in memory, solved by the Thomas algorithm.
// launch: global 64; local 32 | 64
// arg lower, upper, rhs: [1536]
// arg diag: [1536] range 3 5
// arg system_size: 24 | 7 | 1
// arg num_systems: 60 | 64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define MAX_SIZE 24

__kernel void thomas_batched(__global const double *lower, __global const double *diag,
                             __global const double *upper, __global double *rhs,
                             int system_size, int num_systems)
{
    int sys = get_global_id(0);
    if (sys >= num_systems) return;

    double gamma[MAX_SIZE];
    int at = sys;
    double pivot = diag[at];
    double prev = rhs[at] / pivot;
    rhs[at] = prev;

    for (int i = 1; i < system_size; i++) {
        gamma[i] = upper[at] / pivot;
        at += num_systems;
        pivot = diag[at] - lower[at] * gamma[i];
        prev = (rhs[at] - lower[at] * prev) / pivot;
        rhs[at] = prev;
    }
    for (int i = system_size - 1; i > 0; i--) {
        at -= num_systems;
        prev = rhs[at] - gamma[i] * prev;
        rhs[at] = prev;
    }
}
