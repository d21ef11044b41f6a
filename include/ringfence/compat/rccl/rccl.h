/* Where ROCm 6 and later have it. */
#include "../rccl.h"
