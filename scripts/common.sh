# shellcheck shell=bash
# Sourced by the scripts in this folder.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(cd "$root" && realpath -m "${SUMBOX_BUILD:-build}")
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export PYTHONPATH=$root/lab${PYTHONPATH:+:$PYTHONPATH}
export PATH=$root/.venv/bin:$PATH:/usr/sbin:/sbin
export CCACHE_BASEDIR=$root # so that build folders with the same flags share what they compile
unset PYTHONDONTWRITEBYTECODE # or each Python process compiles PyTorch or NumPy anew

# configure FOLDER [CMAKE_OPTION...]; a folder that exists keeps its generator.
configure() {
  [[ ! -d $root/.venv/cuda ]] || export CUDAToolkit_ROOT=${CUDAToolkit_ROOT:-$root/.venv/cuda}
  CMAKE_GENERATOR=Ninja CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache \
    cmake -S "$root" -B "$@" --log-level=NOTICE
}

# compile FOLDER [TARGET...]
compile() {
  cmake --build "$1" --parallel "$jobs" --target "${2:-all}" "${@:3}"
}

build_programs() {
  configure "$build"
  compile "$build" sumboxd sumboxctl sumbox-bench
} >&2

# build_and_run TIER MODULE [ARGUMENT...] ends in a command of the lab.
build_and_run() {
  "$root/scripts/install-deps" "$1"
  build_programs
  exec python3 -m sumbox_lab "${@:2}"
}

# install_package [PIP_OPTION...] puts the Python package into .venv. It takes the flags of $build,
# so that ccache has nothing to compile.
# shellcheck disable=SC2120
install_package() {
  local as_setting='s/^(SUMBOX_(WERROR|QUICK_BUILD)):BOOL/--config-settings=cmake.define.\1/p'
  local same_flags
  mapfile -t same_flags < <(sed -nE "$as_setting" "$build/CMakeCache.txt")
  CXX=${CXX:-c++} CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_BUILD_PARALLEL_LEVEL=$jobs \
    python3 -m pip install --quiet --no-build-isolation --no-deps "$root" "$@" \
    --config-settings "build-dir=$build-wheel" "${same_flags[@]}"
} >&2
