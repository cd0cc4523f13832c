// The hash table, for use in a kernel under nvcc or NVRTC. docs/table-in-kernels.md is its manual.
#pragma once

#include "dfcuda/table/shared.cuh"
#include "dfcuda/table/view.cuh"
