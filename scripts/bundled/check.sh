#!/bin/sh
# Checks this machine's devices, calibrates models, and sets real steps beside their predictions and beside PyTorch's.
# On a GPU it also takes PyTorch's script through `scalecast measure`.
# Usage: ./check [cpu|cuda [SCENARIO]]. The device is cuda where there is an NVIDIA driver. Results go to results/.
# A GPU is rented by the minute, so no failure stops the rest, and all ends within CHECK_SECONDS (600).
# shellcheck disable=SC2317 # each_case calls functions by name.
set -u
bundle=$(dirname "$(readlink -f "$0")")
results=$bundle/results
if [ -e /dev/nvidiactl ]; then device=${1:-cuda}; else device=${1:-cpu}; fi
deadline=$(($(date +%s) + ${CHECK_SECONDS:-600}))
mkdir -p "$results" || exit 2
: >"$results/failures.txt"

# step NAME SECONDS COMMAND... leaves the output in NAME.txt and the messages in NAME.log.
step() {
  name=$1 limit=$2
  shift 2
  left=$((deadline - $(date +%s)))
  [ "$left" -ge "$limit" ] || limit=$left
  : >"$results/$name.txt"
  if [ "$limit" -le 0 ]; then
    echo "$name: skipped, as the time was up" >>"$results/failures.txt"
    return
  fi
  printf '\n== %s\n' "$name"
  timeout -k 5 "$limit" "$@" >"$results/$name.txt" 2>"$results/$name.log" </dev/null ||
    echo "$name: status $?; $(tail -n 1 "$results/$name.log")" >>"$results/failures.txt"
  grep -q '^{' "$results/$name.txt" || cat "$results/$name.txt"
  cat "$results/$name.log" >&2
}

# The first samples_per_second in a step's JSON, after the key $2 if there is one.
speed() {
  text=$(tr -d ' \n' <"$results/$1.txt")
  [ $# -lt 2 ] || text=${text#*\""$2"\":\{}
  printf '%s\n' "$text" | grep -o '"samples_per_second":[0-9.e+-]*' | head -n 1 | cut -d: -f2
}

check_one_scenario() {
  step calibrate 180 "$bundle/scalecast" calibrate "$1" --device "$device" --budget 1m -o "$results/profile.json"
  step run 180 "$bundle/scalecast" run "$1" --device "$device" --steps 20 --profile "$results/profile.json"
}

# Calls "$1" MODEL PRECISION BATCH OPTIMIZER for each case. The batches fit 16 GB.
each_case() {
  "$1" resnet50 "$half" 128 momentum
  "$1" gpt2 "$half" 8 adam
  "$1" bert-base "$half" 128 adam
  "$1" resnet50 fp32 64 momentum
  "$1" gpt2 fp32 4 adam
  "$1" bert-base fp32 64 adam
}

calibrate_case() {
  attention=
  [ "$1" = resnet50 ] || attention=', attention: fused'
  printf '%s\n' "model: $1" \
    "training: {batch_size: $3, precision: $2, optimizer: $4, framework: pytorch$attention}" >"$results/$1-$2.yaml"
  step "$1-$2.calibrate" 60 "$bundle/scalecast" calibrate "$results/$1-$2.yaml" --device cuda --budget 25s \
    -o "$results/$1-$2.json"
}

compare_case() {
  job=$results/$1-$2.yaml profile=$results/$1-$2.json
  # `run` also predicts, and needs some source of times for that. Only what it measures is used here.
  step "$1-$2.run" 60 "$bundle/scalecast" run "$job" --set training.framework=native --set cluster.workers.gpu=A100 \
    --device cuda --steps 30 --json
  step "$1-$2.pytorch" 90 python3 "$bundle/torch_models.py" "$1" "$3" "$2" "$4" cuda
  for framework in native pytorch; do
    step "$1-$2.predicted-$framework" 20 "$bundle/scalecast" simulate "$job" --set "training.framework=$framework" \
      --profile "$profile" --no-advice --json
  done
}

# The script ends by itself after 60 steps, so 20 are asked for.
measure_case() {
  step "$1-$2.measure" 90 "$bundle/scalecast" measure -o "$results/$1-$2-measured.yaml" --steps 20 --json -- \
    python3 "$bundle/torch_models.py" "$1" "$3" "$2" "$4" cuda
}

summarise_case() {
  awk -v name="$1 $2" -v ours="$(speed "$1-$2.run" measured)" -v theirs="$(speed "$1-$2.pytorch")" \
    -v for_ours="$(speed "$1-$2.predicted-native")" -v for_theirs="$(speed "$1-$2.predicted-pytorch")" \
    -v measured="$(speed "$1-$2.measure")" '
    function shown(value) { return value > 0 ? sprintf("%.1f", value) : "-" }
    function error(predicted, real) { return predicted > 0 && real > 0 ? sprintf("%+.1f%%", 100 * (predicted / real - 1)) : "-" }
    BEGIN {
      ratio = ours > 0 && theirs > 0 ? sprintf("%.2f", theirs / ours) : "-"
      printf "%-16s %10s %10s %12s %14s %14s %14s\n", name, shown(ours), shown(theirs), ratio,
        error(for_ours, ours), error(for_theirs, theirs), error(measured, theirs)
    }'
}

step doctor 120 "$bundle/scalecast" doctor
if [ $# -ge 2 ]; then
  check_one_scenario "$2"
elif [ "$device" = cpu ]; then
  printf '%s\n' 'model: resnet18' 'training: {batch_size: 4, framework: native}' 'cluster: {workers: {gpus: 0}}' \
    >"$results/job.yaml"
  check_one_scenario "$results/job.yaml"
else
  # Before Ampere there is no bf16.
  if grep '^cuda .* free; ' "$results/doctor.txt" | grep -qv bf16; then half=fp16; else half=bf16; fi
  nvidia-smi -q >"$results/nvidia-smi.txt" 2>&1
  each_case calibrate_case
  each_case compare_case
  each_case measure_case
  {
    printf '\n%-16s %10s %10s %12s %14s %14s %14s\n' 'Samples/s' Ours PyTorch 'Step ratio' 'Error, ours' \
      'Error, PyTorch' 'Error, measure'
    each_case summarise_case
  } | tee "$results/summary.txt"
fi

[ -s "$results/failures.txt" ] || exit 0
printf '\nThese failed; results/ has all the rest:\n' >&2
cat "$results/failures.txt" >&2
exit 1
