// Driven, damped pendulums, advanced by fourth-order Runge-Kutta steps.
// launch: global 128; local 64
// arg state: [128] range -2 2
// arg energy: [128]
// arg p: float:0.25 float:1.5 float:0.6 float:0.7 | float:0.05 float:0.8 float:0 float:2
// arg dt: 0.02 | 0.05
// arg nsteps: 10 | 4
// arg count: 120 | 128
typedef struct {
    float damping;
    float omega2;
    float drive;
    float freq;
} pendulum_t;

static float2 deriv(const pendulum_t *p, float t, float2 y)
{
    float torque = p->drive * cos(p->freq * t) - p->omega2 * sin(y.x);
    return (float2)(y.y, torque - p->damping * y.y);
}

__kernel void integrate(__global float2 *state, __global float *energy, pendulum_t p,
                        float dt, uint nsteps, uint count)
{
    const size_t id = get_global_id(0);
    if (id < count) {
        float2 y = state[id];
        float t = 0.f;
        while (nsteps--) {
            float2 k1 = deriv(&p, t, y);
            float2 k2 = deriv(&p, t + .5f * dt, y + .5f * dt * k1);
            float2 k3 = deriv(&p, t + .5f * dt, y + .5f * dt * k2);
            float2 k4 = deriv(&p, t + dt, y + dt * k3);
            y += dt / 6.f * (k1 + 2.f * (k2 + k3) + k4);
            t += dt;
        }
        state[id] = y;
        energy[id] = .5f * y.y * y.y + p.omega2 * (1.f - cos(y.x));
    }
}
