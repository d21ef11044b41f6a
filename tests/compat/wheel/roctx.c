/* Stands for ROCTx, and prints the ranges. */
#include <stdio.h>

__attribute__((visibility("default"))) int roctxRangePushA(const char* name) {
  return printf("push %s\n", name);
}

__attribute__((visibility("default"))) int roctxRangePop(void) { return puts("pop"); }
