// The bicubic mesh warp of one plane: Catmull-Rom, taps clamped to the plane, rounded to the nearest level.
//
// One thread makes four bytes of a row and stores them as one word. Away from the border it reads each row of taps as
// two or three aligned words, in place of four or eight bytes. Threads share nothing and never wait for each other,
// so the tests can run this file on the host, one thread after another.

struct WarpJob {
    // Both planes start on a word. The source has at least a word to spare after its last row.
    unsigned char const* source;
    unsigned char* output;
    // Two for each cell: the coefficients a to d and e to h of its homography (see src/mesh.rs).
    float4 const* cells;
    int columns;
    int rows;
    int width;
    int height;
    // Bytes from row to row in both planes: a multiple of four.
    int pitch;
    // 1 / (2 width) and 1 / (2 height).
    float half_pixel_across;
    float half_pixel_down;
};
static_assert(sizeof(WarpJob) == 56, "src/backend/gpu/kernels.rs mirrors this struct");

// A pixel's cell along one axis, and how far through that cell its centre lies, from 0 to 1.
struct Place {
    int cell;
    float share;
};

// The centre is at (2 pixel + 1) cells / (2 size). Whole numbers keep that exact, and the added half keeps rounding
// from putting a centre that lies on an edge into the cell before.
__device__ __forceinline__ Place locate(int pixel, int size, int cells, float half_pixel) {
    int const halves = (2 * pixel + 1) * cells;
    int const cell = static_cast<int>((halves + 0.5f) * half_pixel);
    return {cell, (halves - 2 * size * cell) * half_pixel};
}

// Four neighbouring pixels along one axis.
struct Taps {
    int first;
    float weights[4];
};

__device__ __forceinline__ Taps taps_around(float share, int size) {
    // Beyond these limits every tap is the edge pixel anyway. They also turn NaN into a position.
    float const position = fminf(fmaxf(share * size - 0.5f, -2.0f), size + 1.0f);
    float const whole = floorf(position);
    float const t = position - whole;
    return {static_cast<int>(whole) - 1,
            {((1.0f - 0.5f * t) * t - 0.5f) * t, (1.5f * t - 2.5f) * t * t + 1.0f, ((2.0f - 1.5f * t) * t + 0.5f) * t,
             (0.5f * t - 0.5f) * t * t}};
}

// Byte `index` of `word`. Setting it into the mantissa of 2^23 spares the GPU's slow conversion unit.
__device__ __forceinline__ float level(unsigned word, int index) {
    return __uint_as_float(__byte_perm(word, 0x4B000000u, 0x7440u + index)) - 8388608.0f;
}

// The 4 * CHANNELS bytes of four pixels that all lie inside `row`.
template <int CHANNELS>
__device__ __forceinline__ void read_inside(unsigned char const* row, int first, unsigned (&bytes)[CHANNELS]) {
    int const offset = first * CHANNELS;
    unsigned const* const words = reinterpret_cast<unsigned const*>(row + (offset & ~3));
    unsigned low = __ldg(words);
#pragma unroll
    for (int i = 0; i < CHANNELS; ++i) {
        unsigned const high = __ldg(words + i + 1);
        bytes[i] = __funnelshift_r(low, high, 8 * (offset & 3));
        low = high;
    }
}

// The same where some lie outside.
template <int CHANNELS>
__device__ __forceinline__ void read_clamped(unsigned char const* row, int first, int width,
                                             unsigned (&bytes)[CHANNELS]) {
#pragma unroll
    for (int i = 0; i < 4 * CHANNELS; ++i) {
        unsigned const sample = __ldg(row + min(max(first + i / CHANNELS, 0), width - 1) * CHANNELS + i % CHANNELS);
        bytes[i / 4] = (i % 4 ? bytes[i / 4] : 0u) | sample << 8 * (i % 4);
    }
}

// One output pixel, with its channels in the low bytes.
template <int CHANNELS>
__device__ __forceinline__ unsigned sample(WarpJob const& job, Taps const& across, Taps const& down) {
    unsigned char const* rows[4];
    unsigned bytes[4][CHANNELS];
#pragma unroll
    for (int j = 0; j < 4; ++j) rows[j] = job.source + min(max(down.first + j, 0), job.height - 1) * job.pitch;
    if (across.first >= 0 && across.first + 4 <= job.width) {
#pragma unroll
        for (int j = 0; j < 4; ++j) read_inside(rows[j], across.first, bytes[j]);
    } else {
#pragma unroll
        for (int j = 0; j < 4; ++j) read_clamped(rows[j], across.first, job.width, bytes[j]);
    }

    unsigned pixel = 0;
#pragma unroll
    for (int channel = 0; channel < CHANNELS; ++channel) {
        // Starting from a half makes the truncation below round to the nearest level.
        float sum = 0.5f;
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            float line = 0.0f;
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                int const byte = i * CHANNELS + channel;
                line += across.weights[i] * level(bytes[j][byte / 4], byte % 4);
            }
            sum += down.weights[j] * line;
        }
        pixel |= static_cast<unsigned>(fminf(fmaxf(sum, 0.0f), 255.0f)) << 8 * channel;
    }
    return pixel;
}

template <int CHANNELS>
__device__ __forceinline__ void warp_word(WarpJob const& job) {
    int const PIXELS = 4 / CHANNELS;
    int const word = blockIdx.x * blockDim.x + threadIdx.x;
    int const y = blockIdx.y * blockDim.y + threadIdx.y;
    if (word * PIXELS >= job.width || y >= job.height) return;

    Place const row = locate(y, job.height, job.rows, job.half_pixel_down);
    unsigned result = 0;
#pragma unroll
    for (int i = 0; i < PIXELS; ++i) {
        // A last word that reaches into the row's padding repeats the last pixel there.
        int const x = min(word * PIXELS + i, job.width - 1);
        Place const column = locate(x, job.width, job.columns, job.half_pixel_across);
        float4 const* const cell = job.cells + 2 * (row.cell * job.columns + column.cell);
        float4 const abcd = __ldg(cell), efgh = __ldg(cell + 1);
        float const s = column.share, t = row.share;
        float const scale = 1.0f / (efgh.z * s + efgh.w * t + 1.0f);
        Taps const across = taps_around((abcd.x * s + abcd.y * t + abcd.z) * scale, job.width);
        Taps const down = taps_around((abcd.w * s + efgh.x * t + efgh.y) * scale, job.height);
        result |= sample<CHANNELS>(job, across, down) << 8 * CHANNELS * i;
    }
    reinterpret_cast<unsigned*>(job.output + y * job.pitch)[word] = result;
}

// A plane of Y, U or V.
extern "C" __global__ void warp_planar(WarpJob const job) { warp_word<1>(job); }

// A plane of UV pairs.
extern "C" __global__ void warp_interleaved(WarpJob const job) { warp_word<2>(job); }
