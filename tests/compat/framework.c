/* Links the bundled library, and opens it by its path too, as PyTorch may. */
#include <dlfcn.h>
#include <stdio.h>

int ncclGetVersion(int* version);

int main(int argc, char** argv) {
  int version = 0;
  if (argc != 2 || dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) == NULL) return 1;
  ncclGetVersion(&version);
  puts(version == 1 ? "bundled" : "drop-in");
  return 0;
}
