#!/bin/sh
# Checks this machine's devices, calibrates a model, and compares a real run with the prediction.
# Usage: ./check [cpu|cuda [SCENARIO]]. The device is cuda where there is an NVIDIA driver. Results go to results/.
set -eu
bundle=$(dirname "$(readlink -f "$0")")
results=$bundle/results
if [ -e /dev/nvidiactl ]; then device=${1:-cuda}; else device=${1:-cpu}; fi
scenario=${2:-$results/job.yaml}

mkdir -p "$results"
if [ $# -lt 2 ]; then
  if [ "$device" = cuda ]; then gpus=1 batch=64; else gpus=0 batch=4; fi
  printf '%s\n' 'model: resnet18' "training: {batch_size: $batch, framework: native}" \
    "cluster: {workers: {gpus: $gpus}}" >"$scenario"
fi

step() {
  printf '\n== scalecast %s\n' "$*"
  status=0
  "$bundle/scalecast" "$@" >"$results/$1.txt" || status=$?
  cat "$results/$1.txt"
  return $status
}

step doctor
step calibrate "$scenario" --device "$device" --budget 1m -o "$results/profile.json"
step run "$scenario" --device "$device" --steps 20 --profile "$results/profile.json"
