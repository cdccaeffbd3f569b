#!/usr/bin/env bash
# What every installation must do. Each check runs the opdock in PATH, in a folder of its own.
kit=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
kind=  # of package, which the caller sets

check() {
  local folder status=0
  folder=$(mktemp -d)
  # Not within a condition, where Bash would let the check go on after a failure.
  (set -euxo pipefail; cd "$folder"; "$@") > "$folder.log" 2>&1 &
  wait $! || status=$?
  ((status == 0)) || cat "$folder.log"
  echo "$( ((status == 0)) && echo passed || echo FAILED): $kind: $*"
  rm -rf "$folder" "$folder.log"
  return $status
}

examples() { opdock --help | sed -n 's/^Job files to start from: //p'; }

# Runs the launcher before `opdock train`, if there is one, and the options after it.
trains_and_predicts() {
  local rings
  rings=$(examples)/rings
  # shellcheck disable=SC2086
  ${launcher-} opdock train "$rings/job.json" --output-dir model "$@"
  opdock predict model "$rings/test.csv" | tail -n +2 | grep -oE 'inner|outer' > predicted
  tail -n +2 "$rings/test.csv" | cut -d, -f4 | diff - predicted
}

# It writes the file too, as the writer is a plugin of its own.
runs_onnx() {
  local model
  trains_and_predicts
  opdock export --model model --onnx rings.onnx
  for model in model rings.onnx; do
    opdock run --model "$model" --input data=model/sample/data.npy --output scores > "$model.txt"
  done
  grep -F 'float32[16, 2]' rings.onnx.txt
  diff model.txt rings.onnx.txt
}

conforms() { opdock conform | grep -E '^[0-9]{3,} passed, 0 failed'; }

refuses() {
  local message=$1 status=0
  shift
  opdock "$@" 2> error || status=$?
  [[ $status == 1 ]]
  grep -F "$message" error
}

lacks_the_parts() {
  refuses opdock-pserver pserver --status
  refuses "no plugin offers it" train "$(examples)/rings/job.json" --device opencl:0
}

runs_pserver() {
  echo '{"servers_per_group": 2}' > cluster.json
  trains_and_predicts --cluster cluster.json
}

runs_opencl() {
  POCL_WORK_GROUP_SPECIALIZATION=0 trains_and_predicts --device opencl:0 --fallback fail
}

runs_mpi() {
  local launcher="mpirun -n 2 --allow-run-as-root --oversubscribe --bind-to none
    --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
  trains_and_predicts
}

# The new system has none of NVIDIA's libraries.
runs_cuda() {
  refuses "cannot open shared object file" train "$(examples)/rings/job.json" --device cuda:0
  trains_and_predicts
}

runs_nccl() {
  opdock plugins | grep -F libnccl.so
}

runs_python() {
  python "$kit/from_python.py" "$(examples)/rings"
}

finds_the_plugin_wheel() {
  opdock conform --plugin "$(python -c 'import opdock_softsign as p; print(p.__path__[0])')/softsign.so" \
    --filter 'example::*' | grep -E '^[1-9][0-9]* passed, 0 failed'
  opdock train "$(examples)/plugins/softsign/job.json" --output-dir model
  opdock predict model "$(examples)/plugins/softsign/pairs.libsvm"
  python "$kit/with_plugin.py"
}

embeds() {
  cmake -S "$(examples)/embed" -B . -DCMAKE_PREFIX_PATH="$(examples)/../../.."
  cmake --build .
  for program in "$@"; do
    [[ $("./$program" 1x3 "$kit/predictor.minidb") == "y [1, 2] 8 22" ]]
  done
}
