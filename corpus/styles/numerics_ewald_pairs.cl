// Short-range electrostatic forces in a periodic box, from a neighbour list.
// launch: global 64; local 32
// arg posq: [64] grid -2 2 0.125
// arg neighbours: [768] range -4 63
// arg force: [64]
// arg box: 4 4 4 0
// arg cutoffSq: 3.1 | 5.3
// arg ewaldAlpha: 0.9 | 0.4
// arg numAtoms: 64 | 57
#define MAX_NEIGHBOURS 12
#define PADDED_ATOMS 64
#define TWO_OVER_SQRT_PI 1.1283792f
#define APPLY_PERIODIC(d) d -= floor(d / box.xyz + 0.5f) * box.xyz;

__kernel void computeDirectForce(__global const float4* restrict posq, __global const int* restrict neighbours,
        __global float4* restrict force, float4 box, float cutoffSq, float ewaldAlpha, int numAtoms) {
    for (int atom = get_global_id(0); atom < numAtoms; atom += get_global_size(0)) {
        float4 self = posq[atom];
        float3 f = 0;
        float energy = 0;
        for (int n = 0; n < MAX_NEIGHBOURS; n++) {
            int other = neighbours[atom+n*PADDED_ATOMS];
            if (other < 0)
                break;
            float4 pos2 = posq[other];
            float3 delta = pos2.xyz-self.xyz;
            APPLY_PERIODIC(delta)
            float r2 = dot(delta, delta);
            if (r2 == 0 || r2 > cutoffSq)
                continue;
            float invR = rsqrt(r2);
            float alphaR = ewaldAlpha*r2*invR;
            float prefactor = self.w*pos2.w*invR;
            float screened = erfc(alphaR);
            energy += prefactor*screened;
            f -= delta*(prefactor*(screened+alphaR*exp(-alphaR*alphaR)*TWO_OVER_SQRT_PI)*invR*invR);
        }
        force[atom] = (float4) (f, 0.5f*energy);
    }
}
