/* A HIP runtime of a release that no build serves. */
__attribute__((visibility("default"))) int hipRuntimeGetVersion(int* version) {
  *version = 990100000;
  return 0;
}
