/* A profiler, as NVTX loads one: it prints each range's name. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int print_range(const char* name) { return printf("range: %s\n", name); }

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_table) {
  const NvtxExportTableCallbacks* callbacks = get_table(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable functions = NULL;
  unsigned count = 0;
  if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions, &count)) return 0;
  *functions[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)print_range;
  return 1;
}
