#!/usr/bin/env bash
# Everything for a GPU, with no network: tests, compute-sanitizer, benchmarks, and a table of results.
#
#     bash bench/gpu.sh [FOLDER [PART...]]     writes FOLDER/results.md and the logs; by default, in build/gpu
#
# The parts are checks, kernels, step, query, sentences and passages. By default all of them run.
#
# It needs the extras test and cuda12 or cuda13, PyTorch for CUDA with sentence-transformers, and
# compute-sanitizer from the CUDA toolkit. It exits 1 if any part failed, after trying them all.
set -uo pipefail
out=$(realpath -m "${1:-build/gpu}")
cd "$(dirname "$0")/.." && mkdir -p "$out" || exit 1
export PYTHONPATH=$PWD:$PWD/kernels${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1 LC_ALL=C
python=${PYTHON:-python3}
parts=${*:2}

# Without a GPU the tests would pass on the emulator.
gpu=$("$python" -c 'from tinyct import backend; print(backend.gpu_name())' 2>&1) || { tail -1 <<<"$gpu"; exit 1; }

check() {  # a name, then a command; prints a row of the table
    local verdict=passed
    "${@:2}" >"$out/$1.log" 2>&1 || verdict=FAILED
    echo "| $1 | $verdict | $(grep -E ' (passed|failed)|SUMMARY' "$out/$1.log" | tr -d = | xargs) |"
}

checks() {
    local small='(many_blocks and (67-768 or 11-1021)) or three_steps or ragged_sizes or (at_once and 64)'
    small+=' or grouped_heads_add_up or (one_recording and qwen3)'
    export OMP_NUM_THREADS=1
    check tests "$python" -m pytest -q -n auto --maxprocesses 10 tests/cuda &
    for tool in memcheck racecheck synccheck; do
        check $tool compute-sanitizer --tool $tool --error-exitcode 1 \
            "$python" -m pytest -q tests/cuda -k "$small" &
    done
    wait
}

{
    echo "$gpu; kernel sources $(cat kernels/tinyct_kernels/cuda/*.{cu,cuh,py} | sha256sum | cut -c-12)"
    for part in ${parts:-checks kernels step query sentences passages}; do
        case $part in
            checks) printf '\n| Check | Result | |\n| --- | --- | --- |\n%s\n\n' "$(checks)" ;;
            kernels) "$python" bench/gpu_kernels.py ;;
            *) "$python" bench/gpu_step.py --jobs "$part" ;;
        esac 2>"$out/$part.log" || echo "$part FAILED"
    done
    echo "All this took $SECONDS s."
} | tee "$out/results.md"
! grep -q FAILED "$out/results.md"
