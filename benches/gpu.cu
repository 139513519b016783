// The two GPU benchmarks that need NVIDIA's compiler. The gpu-check bundle builds and runs them where nvcc is installed.
//
//   gpu warp        times our bicubic mesh warp and NPP's bicubic warpPerspective, on the planes of 1080p I420
//   gpu saturate    keeps every multiprocessor busy, as a detector would, until it is killed

#include <nppi_geometry_transforms.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "warp.cu"

namespace {

int const COLUMNS = 48, ROWS = 32, ROUNDS = 9, FRAMES = 200;
// From the output to the sensor, in shares of the picture: a crop of 0.9 with some roll and perspective.
double const MAP[3][3] = {{0.9, -0.012, 0.056}, {0.03, 0.9, 0.035}, {0.01, -0.008, 1}};

void need(int status, char const* what) {
    // NPP's warnings are positive, like CUDA's errors, and either spoils a measurement.
    if (status != 0) std::fprintf(stderr, "%s failed with status %d\n", what, status), std::exit(1);
}

template <class T>
T* on_device(std::vector<T> const& values) {
    T* copy;
    need(cudaMalloc(&copy, values.size() * sizeof(T)), "cudaMalloc");
    need(cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice), "cudaMemcpy");
    return copy;
}

// The map as each cell's own homography (see src/mesh.rs).
float4 const* cells() {
    std::vector<float4> cells;
    for (int cell = 0; cell < COLUMNS * ROWS; ++cell) {
        double const x = double(cell % COLUMNS) / COLUMNS, y = double(cell / COLUMNS) / ROWS;
        auto const corner = [&](int row) { return MAP[row][0] * x + MAP[row][1] * y + MAP[row][2]; };
        auto const s = [&](int row) { return float(MAP[row][0] / COLUMNS / corner(2)); };
        auto const t = [&](int row) { return float(MAP[row][1] / ROWS / corner(2)); };
        cells.push_back({s(0), t(0), float(corner(0) / corner(2)), s(1)});
        cells.push_back({t(1), float(corner(1) / corner(2)), s(2), t(2)});
    }
    return on_device(cells);
}

WarpJob plane(int width, int height, float4 const* mesh) {
    std::vector<unsigned char> noise(width * height + 4);
    std::generate(noise.begin(), noise.end(), std::mt19937());
    return {on_device(noise), on_device(noise), mesh, COLUMNS, ROWS, width, height, width, 0.5f / width, 0.5f / height};
}

NppStreamContext npp_context() {
    cudaDeviceProp device;
    need(cudaGetDeviceProperties(&device, 0), "cudaGetDeviceProperties");
    NppStreamContext context{};
    context.nMultiProcessorCount = device.multiProcessorCount;
    context.nMaxThreadsPerMultiProcessor = device.maxThreadsPerMultiProcessor;
    context.nMaxThreadsPerBlock = device.maxThreadsPerBlock;
    context.nSharedMemPerBlock = device.sharedMemPerBlock;
    context.nCudaDevAttrComputeCapabilityMajor = device.major;
    context.nCudaDevAttrComputeCapabilityMinor = device.minor;
    return context;
}

// The median over the rounds of one frame's time, in microseconds.
template <class Warp>
float microseconds(std::vector<WarpJob> const& planes, Warp warp) {
    cudaEvent_t start, end;
    need(cudaEventCreate(&start) | cudaEventCreate(&end), "cudaEventCreate");
    std::vector<float> times(ROUNDS);
    for (float& milliseconds : times) {
        cudaEventRecord(start);
        for (int frame = 0; frame < FRAMES; ++frame) std::for_each(planes.begin(), planes.end(), warp);
        cudaEventRecord(end);
        need(cudaEventSynchronize(end) | cudaGetLastError() | cudaEventElapsedTime(&milliseconds, start, end), "a warp");
    }
    std::sort(times.begin(), times.end());
    return 1000 * times[ROUNDS / 2] / FRAMES;
}

void compare_warps() {
    float4 const* const mesh = cells();
    std::vector<WarpJob> const planes = {plane(1920, 1080, mesh), plane(960, 540, mesh), plane(960, 540, mesh)};
    float const ours = microseconds(planes, [](WarpJob const& job) {
        warp_planar<<<dim3((job.width + 127) / 128, (job.height + 7) / 8), dim3(32, 8)>>>(job);
    });
    float const npp = microseconds(planes, [context = npp_context()](WarpJob const& job) {
        double const sides[3] = {double(job.width), double(job.height), 1};
        double pixels[3][3];
        for (int i = 0; i < 9; ++i) pixels[i / 3][i % 3] = MAP[i / 3][i % 3] * sides[i / 3] / sides[i % 3];
        NppiRect const whole = {0, 0, job.width, job.height};
        need(nppiWarpPerspectiveBack_8u_C1R_Ctx(job.source, {job.width, job.height}, job.pitch, whole, job.output,
                                                job.pitch, whole, pixels, NPPI_INTER_CUBIC, context),
             "NPP's warp");
    });
    std::printf("The warp of 1080p I420 alone: %.1f us, against NPP's %.1f us, so %.2f times as fast\n", ours, npp,
                npp / ours);
}

__global__ void spin(float* result) {
    float value = threadIdx.x;
    for (int i = 0; i < 20000; ++i) value = value * 0.999f + 1.0f;
    *result = value;
}

// Kernels of about a layer's length, with never a gap between them.
void saturate() {
    float* const result = on_device(std::vector<float>(1));
    int const blocks = 8 * npp_context().nMultiProcessorCount;
    for (;;) {
        spin<<<blocks, 256>>>(result);
        need(cudaGetLastError(), "a launch");
    }
}

}  // namespace

int main(int count, char** arguments) {
    std::string const job = count == 2 ? arguments[1] : "";
    if (job == "saturate") saturate();
    if (job != "warp") return std::fputs("usage: gpu warp|saturate\n", stderr), 2;
    compare_warps();
}
