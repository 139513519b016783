// A C interface to the little of TensorRT that evenkeel uses. src/backend/tensorrt/shim.rs is its other side.
//
// TensorRT's methods are inline wrappers over virtual tables that change with the major version, so this file is
// compiled once for each. It links no NVIDIA library: it loads the one that its headers belong to.
//
// Every function that can fail returns false or null, and leaves the reason with `evenkeel_error`. None throws.

#include <NvInfer.h>
#include <NvOnnxParser.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define TEXT_OF(x) #x
#define TEXT(x) TEXT_OF(x)

#ifdef TRT_MAJOR_RTX
#define RTX 1
#define CORE_LIBRARY "libtensorrt_rtx.so." TEXT(NV_TENSORRT_MAJOR)
#define PARSER_LIBRARY "libtensorrt_onnxparser_rtx.so." TEXT(NV_TENSORRT_MAJOR)
#else
#define RTX 0
#define CORE_LIBRARY "libnvinfer.so." TEXT(NV_TENSORRT_MAJOR)
#define PARSER_LIBRARY "libnvonnxparser.so." TEXT(NV_TENSORRT_MAJOR)
#endif
#define VERSION_8 (!RTX && NV_TENSORRT_MAJOR == 8)

using namespace nvinfer1;

using Log = void (*)(int32_t severity, char const* message);

struct BuildOptions {
    uint64_t workspace_bytes;
    // TensorRT-RTX alone can build for its default range of GPUs, in place of the one at hand.
    bool portable;
    // Handed to both callbacks.
    void* caller;
    // May be called from any thread.
    bool (*cancelled)(void* caller);
    void (*take_plan)(void* caller, void const* plan, size_t size);
};

struct Tensor {
    // Lives as long as the engine.
    char const* name;
    uint64_t values;
    bool is_input;
};

// Members are destroyed from the last to the first, which is the order that TensorRT demands.
struct Engine {
    std::unique_ptr<IRuntime> runtime;
    std::unique_ptr<ICudaEngine> engine;
    std::unique_ptr<IExecutionContext> context;
};

namespace {

// Rises whenever a function or struct of this interface changes.
constexpr int32_t INTERFACE = 1;

// Plain arrays, so that reporting a failure cannot fail.
thread_local char last_error[1024];
thread_local char first_logged_error[768];

struct Logger final : ILogger {
    Log forward = nullptr;

    void log(Severity severity, char const* message) noexcept override {
        if (!message) return;
        if (severity <= Severity::kERROR && !first_logged_error[0]) {
            std::snprintf(first_logged_error, sizeof first_logged_error, "%s", message);
        }
        forward(static_cast<int32_t>(severity), message);
    }
};

struct Library {
    // TensorRT keeps the first logger that it is given until the process ends.
    Logger logger;
    int32_t version;
    void* (*create_builder)(void* logger, int32_t version);
    void* (*create_runtime)(void* logger, int32_t version);
    void* (*create_parser)(void* network, void* logger, int version);

    // The headers may be newer than the library, or older. The calls made here are the same within a major version.
    int32_t common_version() const { return std::min<int32_t>(version, NV_TENSORRT_VERSION); }
};

// Set once by `evenkeel_open`, and never freed.
Library* library;
std::mutex opening;

// TensorRT says that a call failed by its result, and why in its log.
template <class T>
T need(T result, char const* failure) {
    if (result) return result;
    throw std::runtime_error(first_logged_error[0] ? std::string(failure) + ": " + first_logged_error : failure);
}

template <class T>
std::unique_ptr<T> own(void* object, char const* failure) {
    return std::unique_ptr<T>(static_cast<T*>(need(object, failure)));
}

template <class Body>
bool guarded(Body body) noexcept {
    first_logged_error[0] = 0;
    try {
        body();
        return true;
    } catch (std::exception const& error) {
        std::snprintf(last_error, sizeof last_error, "%s", error.what());
    } catch (...) {
        std::snprintf(last_error, sizeof last_error, "an unknown exception");
    }
    return false;
}

template <class Function>
void find(Function& function, char const* file, char const* name) {
    void* const handle = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    if (!handle) throw std::runtime_error(dlerror());
    function = reinterpret_cast<Function>(dlsym(handle, name));
    if (!function) throw std::runtime_error(std::string(file) + " has no " + name);
}

std::unique_ptr<Library> load_library(Log log) {
    auto loaded = std::make_unique<Library>();
    int32_t (*version)();
    find(version, CORE_LIBRARY, "getInferLibVersion");
    find(loaded->create_builder, CORE_LIBRARY, "createInferBuilder_INTERNAL");
    find(loaded->create_runtime, CORE_LIBRARY, "createInferRuntime_INTERNAL");
    find(loaded->create_parser, PARSER_LIBRARY, "createNvOnnxParser_INTERNAL");
    loaded->logger.forward = log;
    loaded->version = version();
#if VERSION_8
    need(loaded->version >= 8500, CORE_LIBRARY " is older than TensorRT 8.5");
#elif RTX
    // It stays at major version 1 while its interface moves, so only the headers' own minor version is trusted.
    need(loaded->version / 100 == NV_TENSORRT_VERSION / 100,
         CORE_LIBRARY " is not TensorRT-RTX " TEXT(NV_TENSORRT_MAJOR) "." TEXT(NV_TENSORRT_MINOR));
#endif
    return loaded;
}

#if !VERSION_8
struct Canceller final : IProgressMonitor {
    BuildOptions const& options;

    explicit Canceller(BuildOptions const& options) : options(options) {}
    void phaseStart(char const*, char const*, int32_t) noexcept override {}
    bool stepComplete(char const*, int32_t) noexcept override { return !options.cancelled(options.caller); }
    void phaseFinish(char const*) noexcept override {}
};
#endif

void parse(nvonnxparser::IParser& parser, void const* onnx, size_t size) {
    if (parser.parse(onnx, size)) return;
    std::string const failure = "TensorRT cannot read the ONNX file";
    need(parser.getNbErrors() > 0, failure.c_str());
    throw std::runtime_error(failure + ": " + parser.getError(0)->desc());
}

void build(void const* onnx, size_t size, BuildOptions const& options) {
    ILogger* const logger = &library->logger;
#if VERSION_8
    uint32_t const flags = 1U << static_cast<uint32_t>(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH);
#else
    uint32_t const flags = 0;
    Canceller canceller(options);
#endif
    auto const builder =
        own<IBuilder>(library->create_builder(logger, library->common_version()), "cannot start TensorRT's builder");
    auto const network = own<INetworkDefinition>(builder->createNetworkV2(flags), "cannot create a network");
    // The parser owns the weights, so it must outlive the build.
    auto const parser = own<nvonnxparser::IParser>(
        library->create_parser(network.get(), logger, NV_ONNX_PARSER_VERSION), "cannot start the ONNX parser");
    parse(*parser, onnx, size);

    auto const config = own<IBuilderConfig>(builder->createBuilderConfig(), "cannot configure the builder");
    // TF32 is on by default, and its 10-bit mantissa rounds positions to a tenth of a pixel.
    config->clearFlag(BuilderFlag::kTF32);
    config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, options.workspace_bytes);
#if !VERSION_8
    config->setProgressMonitor(&canceller);
#endif
#if RTX
    if (!options.portable) {
        need(config->setNbComputeCapabilities(1) && config->setComputeCapability(ComputeCapability::kCURRENT, 0),
             "cannot build for this GPU");
    }
#endif
    auto const plan = own<IHostMemory>(builder->buildSerializedNetwork(*network, *config), "cannot build the engine");
    options.take_plan(options.caller, plan->data(), plan->size());
}

Tensor describe(ICudaEngine const& engine, int32_t index) {
    char const* const name = need(engine.getIOTensorName(index), "a tensor has no name");
    Dims const shape = engine.getTensorShape(name);
    bool plain = shape.nbDims >= 0 && engine.getTensorDataType(name) == DataType::kFLOAT &&
                 engine.getTensorFormat(name) == TensorFormat::kLINEAR &&
                 engine.getTensorLocation(name) == TensorLocation::kDEVICE;
    uint64_t values = 1;
    for (int32_t axis = 0; axis < shape.nbDims; ++axis) {
        plain = plain && shape.d[axis] > 0;
        values *= static_cast<uint64_t>(shape.d[axis]);
    }
    if (!plain) throw std::runtime_error(std::string("`") + name + "` is not a plain FP32 tensor of fixed shape");
    return {name, values, engine.getTensorIOMode(name) == TensorIOMode::kINPUT};
}

}  // namespace

// Why the last call on this thread failed.
EXPORT char const* evenkeel_error() noexcept { return last_error; }

// Loads TensorRT and gives its version. It must have succeeded before anything below is called.
EXPORT bool evenkeel_open(int32_t interface, Log log, int32_t* version) noexcept {
    return guarded([&] {
        need(interface == INTERFACE, "the shim belongs to another version of evenkeel");
        std::lock_guard<std::mutex> const lock(opening);
        if (!library) library = load_library(log).release();
        *version = library->version;
    });
}

EXPORT bool evenkeel_build(void const* onnx, size_t size, BuildOptions const* options) noexcept {
    return guarded([&] { build(onnx, size, *options); });
}

// Makes an engine from a plan, and gives the number of its inputs and outputs.
EXPORT Engine* evenkeel_load(void const* plan, size_t size, int32_t* tensors) noexcept {
    Engine* result = nullptr;
    guarded([&] {
        auto loaded = std::make_unique<Engine>();
        ILogger* const logger = &library->logger;
        loaded->runtime =
            own<IRuntime>(library->create_runtime(logger, library->common_version()), "cannot start TensorRT's runtime");
        loaded->engine = own<ICudaEngine>(loaded->runtime->deserializeCudaEngine(plan, size), "cannot load the engine");
        loaded->context = own<IExecutionContext>(loaded->engine->createExecutionContext(), "cannot start the engine");
        *tensors = loaded->engine->getNbIOTensors();
        result = loaded.release();
    });
    return result;
}

EXPORT bool evenkeel_describe(Engine const* engine, int32_t index, Tensor* tensor) noexcept {
    return guarded([&] { *tensor = describe(*engine->engine, index); });
}

// Queues one run on `stream`, with the device address of each tensor in the order of `evenkeel_describe`.
EXPORT bool evenkeel_enqueue(Engine* engine, uint64_t const* addresses, void* stream) noexcept {
    return guarded([&] {
        for (int32_t index = 0, count = engine->engine->getNbIOTensors(); index < count; ++index) {
            void* const address = reinterpret_cast<void*>(addresses[index]);
            need(engine->context->setTensorAddress(engine->engine->getIOTensorName(index), address),
                 "cannot bind a tensor");
        }
        need(engine->context->enqueueV3(static_cast<cudaStream_t>(stream)), "cannot run the engine");
    });
}

// No run of the engine may still be queued.
EXPORT void evenkeel_free(Engine* engine) noexcept { delete engine; }
