#!/usr/bin/env bash
# Rebuilds the example binaries. Needs Debian's clang-19, lld-19, rocm-device-libs, glslang-tools,
# clang-15 and llvm-spirv-15.
set -euo pipefail
cd "$(dirname "$0")"

device_libs=${ROCM_DEVICE_LIB_PATH:-/usr/lib/x86_64-linux-gnu/amdgcn/bitcode}

# build NAME PROCESSOR CODE_OBJECT_VERSION WAVE64 LIBRARY_ISA
build() {
    local link=()
    for library in opencl ocml ockl oclc_daz_opt_off oclc_unsafe_math_off oclc_finite_only_off \
        oclc_correctly_rounded_sqrt_off "oclc_wavefrontsize64_$4" "oclc_isa_version_$5" "oclc_abi_version_${3}00"; do
        link+=(-Xclang -mlink-builtin-bitcode -Xclang "$device_libs/$library.bc")
    done
    clang-19 "$1.cl" -o "$1.hsaco" -cl-std=CL1.2 -cl-kernel-arg-info -O2 -w \
        -target amdgcn-amd-amdhsa -mcpu="$2" -mcode-object-version="$3" -nogpulib "${link[@]}"
    chmod -x "$1.hsaco"
}

build saxpy gfx900 4 on 900
build palette gfx90a 5 on 90a
# The device libraries predate gfx1100, and gfx1030's settings suit it.
build reduction gfx1100 5 off 1030

glslangValidator -V collatz.comp -o collatz.spv
clang-15 saxpy.cl -cl-std=CL1.2 -cl-kernel-arg-info -O2 -target spir64 -c -emit-llvm -o - | llvm-spirv-15 - -o saxpy.spv

clang-19 -x hip scale.hip -O2 -g -fdebug-compilation-dir=. -fPIC -nogpuinc -nogpulib -c \
    --offload-arch=gfx90a,gfx1030 --offload-compress -o scale.o
ld.lld-19 -shared --strip-all scale.o -o libscale.so
rm scale.o
chmod -x libscale.so
