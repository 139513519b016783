// The kernels' real source, built for the host: what CUDA C++ has built in, as its manuals define it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#define __global__
#define __device__
#define __forceinline__ inline

struct Index {
    unsigned x, y, z;
};
static Index blockIdx, blockDim, threadIdx;

struct alignas(16) float4 {
    float x, y, z, w;
};

using std::max;
using std::min;

template <class T>
T __ldg(T const* address) {
    return *address;
}

inline float __uint_as_float(unsigned bits) {
    float value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return static_cast<unsigned>((uint64_t{high} << 32 | low) >> (shift & 31));
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    uint64_t const bytes = uint64_t{high} << 32 | low;
    auto const pick = [&](int n) { return static_cast<unsigned>(bytes >> 8 * (selector >> 4 * n & 7) & 255) << 8 * n; };
    return pick(0) | pick(1) | pick(2) | pick(3);
}

#include "../../../kernels/shrink.cu"
#include "../../../kernels/warp.cu"
