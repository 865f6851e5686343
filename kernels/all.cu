// The one unit that is compiled, so that the driver loads one module.

#include "elementwise.cu"
#include "fused.cu"
#include "index.cu"
#include "optim.cu"
#include "patches.cu"
#include "recurrent.cu"
#include "reduce.cu"
#include "staging.cu"
