// A causal convolution and its gated linear unit. Operands are bfloat16, and sums are float32.
//
// There are no atomics: what several blocks add up, `add_up` finishes in a fixed order.
// A slope is a gradient. The kernels run in this order:
#include "prepare.cuh"
#include "forward.cuh"
#include "input_slopes.cuh"
#include "weight_slopes.cuh"
#include "add_up.cuh"
