// Log densities of several families of distribution.
// launch: global 128; local 64
// arg family: [128] range 0 6
// arg y: [128] range -0.5 4
// arg a, b: [128] range 0.5 3
// arg logp: [128]
// arg N: 128 | 101
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
enum family { NORMAL, CAUCHY, GAMMA, WEIBULL, LOGISTIC };
#define LOG_ZERO (-50.0)
#define HALF_LOG_2PI 0.91893853320467274178

double square(double x) { return x * x; }

double log1p_exp(double x) {
  if (x > 0) return x + log1p(exp(-x));
  return log1p(exp(x));
}

__kernel void log_density(__global double *logp, const __global int *family, const __global double *y,
                          const __global double *a, const __global double *b, const int N) {
  const int i = get_global_id(0);
  if (i >= N) return;
  const double z = (y[i] - a[i]) / b[i];
  double lp = LOG_ZERO;
  switch (family[i]) {
    case NORMAL:
      lp = -0.5 * square(z) - log(b[i]) - HALF_LOG_2PI;
      break;
    case CAUCHY:
      lp = -log(M_PI * b[i]) - log1p(square(z));
      break;
    case GAMMA:
      if (y[i] > 0) lp = a[i] * log(b[i]) - lgamma(a[i]) + (a[i] - 1) * log(y[i]) - b[i] * y[i];
      break;
    case WEIBULL:
      if (y[i] > 0) lp = log(a[i] / y[i]) + a[i] * log(y[i] / b[i]) - pow(y[i] / b[i], a[i]);
      break;
    case LOGISTIC:
      lp = -z - log(b[i]) - 2 * log1p_exp(-z);
      break;
  }
  logp[i] = lp;
}
