// Averages the luma over each working pixel's area. One thread makes one working pixel.

// One axis of the frame. Working pixel `i` is the sum, over `k` below `taps`, of source pixel `first[i] + k` times
// `weights[i * taps + k]`. Every such pixel lies inside the frame.
struct ShrinkAxis {
    int const* first;
    float const* weights;
    int taps;
    // The number of working pixels along this axis.
    int size;
    // How far apart they are in the output. Swapping the two axes' steps transposes a portrait frame.
    int step;
};

struct ShrinkJob {
    unsigned char const* luma;
    float* working;
    ShrinkAxis across;
    ShrinkAxis down;
    int pitch;
};
static_assert(sizeof(ShrinkJob) == 88, "src/backend/gpu/kernels.rs mirrors this struct");

extern "C" __global__ void shrink(ShrinkJob const job) {
    int const x = blockIdx.x * blockDim.x + threadIdx.x;
    int const y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= job.across.size || y >= job.down.size) return;

    float const* const across = job.across.weights + x * job.across.taps;
    float const* const down = job.down.weights + y * job.down.taps;
    unsigned char const* row = job.luma + __ldg(job.down.first + y) * job.pitch + __ldg(job.across.first + x);
    float sum = 0.0f;
    for (int j = 0; j < job.down.taps; ++j, row += job.pitch) {
        float line = 0.0f;
        for (int i = 0; i < job.across.taps; ++i) line += __ldg(across + i) * __ldg(row + i);
        sum += __ldg(down + j) * line;
    }
    job.working[x * job.across.step + y * job.down.step] = sum;
}
