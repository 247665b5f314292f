// One stream-and-collide step of a D2Q9 lattice, with bounce-back at obstacles.
// launch: global 16 12; local 8 4
// arg cells: [1728] as float range 0.05 0.2
// arg next: [1728] as float
// arg obstacles: [192] range 0 5
// arg nx: 16
// arg ny: 12
// arg omega: 1.2 | 0.7
#define NSPEEDS 9
typedef struct { float speeds[NSPEEDS]; } t_cell;

__constant int CX[NSPEEDS] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
__constant int CY[NSPEEDS] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
__constant int OPPOSITE[NSPEEDS] = {0, 3, 4, 1, 2, 7, 8, 5, 6};

__kernel void stream_collide(global const t_cell* cells, global t_cell* next,
                             global const uchar* obstacles, int nx, int ny, float omega)
{
  int ii = get_global_id(0);
  int jj = get_global_id(1);
  float f[NSPEEDS];

  for (int kk = 0; kk < NSPEEDS; kk++)
    f[kk] = cells[(ii - CX[kk] + nx) % nx + ((jj - CY[kk] + ny) % ny) * nx].speeds[kk];

  global t_cell* out = &next[ii + jj * nx];
  if (obstacles[ii + jj * nx] == 0)
  {
    for (int kk = 0; kk < NSPEEDS; kk++) out->speeds[kk] = f[OPPOSITE[kk]];
    return;
  }

  float rho = 0.f;
  for (int kk = 0; kk < NSPEEDS; kk++) rho += f[kk];
  float ux = (f[1] + f[5] + f[8] - (f[3] + f[6] + f[7])) / rho;
  float uy = (f[2] + f[5] + f[6] - (f[4] + f[7] + f[8])) / rho;
  float usq = ux * ux + uy * uy;

  for (int kk = 0; kk < NSPEEDS; kk++)
  {
    float w = kk == 0 ? 4.f / 9.f : kk < 5 ? 1.f / 9.f : 1.f / 36.f;
    float cu = CX[kk] * ux + CY[kk] * uy;
    float feq = w * rho * (1.f + 3.f * cu + 4.5f * cu * cu - 1.5f * usq);
    out->speeds[kk] = f[kk] + omega * (feq - f[kk]);
  }
}
