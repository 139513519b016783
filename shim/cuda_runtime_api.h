// TensorRT's headers include this file for two handle types alone. With these, the shim builds without a CUDA toolkit.
#pragma once

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
