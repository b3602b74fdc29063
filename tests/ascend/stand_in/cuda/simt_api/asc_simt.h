// CUDA has every built-in that the kernels use, under the same name.
#pragma once

#define __aicore__ __device__
