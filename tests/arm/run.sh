#!/usr/bin/env bash
# The core of the suite on aarch64, under emulation and with the kernels on: `make test-arm`.
#
# It needs micromamba, and Debian's qemu-user-static. Arguments go to pytest in place of the core.
set -euo pipefail
cd "$(dirname "$0")/../.."
hash micromamba qemu-aarch64-static
unset PYTHONDONTWRITEBYTECODE OPENBLAS_CORETYPE
home=$PWD/build/arm
sysroot=$home/aarch64-conda-linux-gnu/sysroot

if [ ! -e "$home/ready" ]; then
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --prefix "$home" --channel conda-forge \
        --platform linux-aarch64 python=3.11 sysroot_linux-aarch64=2.28
    "${PYTHON:-python3}" -m pip install --quiet --no-compile --upgrade --target "$home/lib/python3.11/site-packages" \
        --only-binary=:all: --python-version 3.11 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy tqdm numba threadpoolctl hypothesis pytest
    # LLVM reads the processor from here. This is a Neoverse N1, as in AWS's Graviton2.
    mkdir -p "$sysroot/proc"
    printf '%s\n' 'processor	: 0' 'Features	: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm asimddp' \
        'CPU implementer	: 0x41' 'CPU architecture: 8' 'CPU part	: 0xd0c' >"$sysroot/proc/cpuinfo"
    touch "$home/ready"
fi

export PYTHONPATH=$PWD:$PWD/kernels NUMBA_CACHE_DIR=$home/numba
python=(qemu-aarch64-static -cpu neoverse-n1 -L "$sysroot" "$home/bin/python")
"${python[@]}" -m tinyct info | tee "$home/info"
grep -q 'kernels: active' "$home/info"

core=(tests/autograd tests/nn tests/losses tests/kernels tests/training/test_optim.py tests/models/test_precision.py)
"${python[@]}" -m pytest -q -p no:cacheprovider -p emulated -o pythonpath="tests tests/arm" "${@:-${core[@]}}"
