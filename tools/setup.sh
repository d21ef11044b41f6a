# shellcheck shell=bash
# What the scripts share: finding out what a machine lacks, and installing it.

readonly skip_status=77

say() { printf '\n== %s\n' "$*"; }
warn() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
die() {
  warn "$@"
  exit 1
}
skip() {
  warn "SKIPPED: $*"
  exit $skip_status
}
have() { command -v "$1" >/dev/null; }
# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# present THING: a program, a /file, or a <header> that the C++ compiler finds.
present() {
  case $1 in
    \<*) printf '#if !__has_include(%s)\n#error\n#endif\n' "$1" | "${CXX:-c++}" -x c++ -E - &>/dev/null ;;
    /*) [[ -e $1 ]] ;;
    *) have "$1" ;;
  esac
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need PACKAGE=THING...: installs each Debian package whose THING is missing. It fails if a THING is
# still missing afterwards. A machine that has everything, from any source, is left alone.
need() {
  local pair package missing=() offered=()
  for pair; do present "${pair#*=}" || missing+=("${pair%%=*}"); done
  ((${#missing[@]})) || return 0

  if [[ ${RINGFENCE_NO_INSTALL:-} ]] || ! have apt-get || { ((EUID != 0)) && ! have sudo; }; then
    warn "missing, and not installed from here (Debian's names): ${missing[*]}"
    return 1
  fi
  say "Installing ${missing[*]}"
  if [[ ! ${apt_is_updated:-} ]]; then
    as_root apt-get -qq update || warn "apt-get update failed; trying the lists that it has"
    apt_is_updated=1
  fi
  for package in "${missing[@]}"; do
    if [[ $(apt-cache show "$package" 2>/dev/null) ]]; then
      offered+=("$package")
    else
      warn "this system offers no package $package"
    fi
  done
  if ((${#offered[@]})); then
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends \
      "${offered[@]}" >/dev/null || warn "apt-get could not install ${offered[*]}"
  fi
  hash -r
  for pair; do present "${pair#*=}" || return 1; done
}

# All that the library and the programs are built from.
need_build_tools() {
  need g++="${CXX:-c++}" cmake=cmake ninja-build=ninja || die "a C++ compiler, CMake and Ninja are needed"
  need 'libhwloc-dev=<hwloc.h>' 'libcli11-dev=<CLI/CLI.hpp>' 'libfmt-dev=<fmt/core.h>' \
    'nlohmann-json3-dev=<nlohmann/json.hpp>' || warn "going on, in case CMake finds them elsewhere"
  need 'libucx-dev=<ucp/api/ucp.h>' libopenmpi-dev=mpicc openmpi-bin=mpirun ||
    warn "going on: UCX and MPI only matter for jobs of several nodes"
}

have_rocm() { [[ -e ${ROCM_PATH:-/opt/rocm}/include/hip/hip_version.h ]]; }
have_nvcc() { have "${CUDACXX:-nvcc}" || [[ -x ${CUDA_HOME:-/usr/local/cuda}/bin/nvcc ]]; }

# The distribution's HIP, unless AMD's own is there. hipcc brings a clang and its device libraries.
need_hip() {
  have_rocm || need hipcc=hipcc 'libamdhip64-dev=<hip/hip_version.h>' 'libhsa-runtime-dev=<hsa/hsa.h>'
}
