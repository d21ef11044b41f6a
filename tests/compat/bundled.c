/* Stands for the copy of NCCL that a framework bundles, under the same soname. */
__attribute__((visibility("default"))) int ncclGetVersion(int* version) {
  *version = 1;
  return 0;
}
