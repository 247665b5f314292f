// Distance and first bearing from an origin to each of many places.
// launch: global 128; local 64
// arg places: [256] as float range -70 70
// arg km, bearing: [128]
// arg numRecords: 128 | 111
// arg lat: 12.5 | -48 | 80
// arg lng: 100 | -95.25 | 75
#define EARTH_RADIUS 6371.0f
#define SQ(x) ((x)*(x))

typedef struct place
{
    float lat;
    float lng;
} Place;

__kernel void GreatCircle(__global Place *places, __global float *km, __global float *bearing,
                          const int numRecords, const float lat, const float lng) {
    int globalId = get_global_id(0);

    if (globalId < numRecords) {
        __global Place *to = places + globalId;
        float phi1 = radians(lat), phi2 = radians(to->lat);
        float dLambda = radians(to->lng - lng);

        float h = SQ(sin((phi2 - phi1) / 2)) + cos(phi1) * cos(phi2) * SQ(sin(dLambda / 2));
        km[globalId] = 2 * EARTH_RADIUS * asin(fmin(1.0f, sqrt(h)));

        float theta = atan2(sin(dLambda) * cos(phi2),
                            cos(phi1) * sin(phi2) - sin(phi1) * cos(phi2) * cos(dLambda));
        bearing[globalId] = fmod(degrees(theta) + 360.0f, 360.0f);
    }
}
