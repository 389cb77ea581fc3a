# shellcheck shell=bash disable=SC2034,SC2154
# What gpu-check checks. run.sh has the options, the time limits and the verdicts.
# A check returns 0 to pass and $skip to be skipped, and says why it did not pass in $trouble.

no_nccl=''
stall_timeout=''
declare -A unusable # for each Python library that has been tried: why, or nothing

# xrun_here RANKS WORD...: xrun on this machine, even inside a scheduler's job.
xrun_here() {
  local deadlines=() seconds=$(((deadline - SECONDS) * 3 / 4))
  # These come before the time limit, since libxrun can say what it waits for.
  [[ $is_timing ]] || ((seconds < 1)) ||
    deadlines=(--init-timeout "$seconds" --stall-timeout "${stall_timeout:-$seconds}")
  limited env "${settings[@]}" xrun -np "$1" -H "localhost:$1" --launcher local --oversubscribe \
    --stdin none --grace 14 "${deadlines[@]}" "${@:2}" || return
  # A job succeeds even so. Of programs other than gpu-check-rank, this notice is the only sign.
  ! trouble=$(grep -m1 '^xrun: NCCL is slow to shut down' "$log")
}

# on_route CHECK_MODE PROGRAM ARGUMENT...: a job on $route.
on_route() {
  local settings=("XRUN_OPT_CHECK_CALLS=$1") wrapper=()
  if [[ $route == nccl && $no_nccl ]]; then
    trouble="there is no NCCL"
    return "$skip"
  fi
  # On one GPU libxrun must find the staged route by itself.
  [[ $gpus == 1 && $route == staged ]] || settings+=("XRUN_OPT_REQUIRE_ROUTE=$route")
  if [[ $gpus == 1 && $route == nccl ]]; then
    # NCCL accepts two ranks on one GPU if it takes them for two hosts. Of its ways between
    # hosts, only sockets work on any machine.
    settings+=(NCCL_NET=Socket NCCL_NET_PLUGIN=none NCCL_MNNVL_ENABLE=0)
    # shellcheck disable=SC2016
    wrapper=(sh -c 'NCCL_HOSTID=gpu-check-$XRUN_RANK exec "$@"' sh)
  fi
  xrun_here "$ranks" "${wrapper[@]}" "${@:2}"
}

machine() {
  limited gpu-check-rank || return
  remark=$(grep -E -m1 '^[0-9]+ x ' "$log")
  gpus=${remark%% *}
  ranks=$((gpus < 2 ? 2 : gpus > 8 ? 8 : gpus))
  [[ $remark != *Stand-in* ]] || stand_ins=yes
}

# libxrun's own search finds it, here and in the jobs. A program that is not Python learns of the
# chosen Python's wheels as it would in an activated environment.
nccl() {
  if limited "$python" -c 'import sys; print(sys.prefix)' >/dev/null; then
    VIRTUAL_ENV=$(tail -n1 "$log")
    export VIRTUAL_ENV
  fi
  if ! limited gpu-check-rank nccl; then
    no_nccl=yes
    trouble+=", and $python has no nvidia-nccl wheel that can be used"
    trouble+="; set LD_LIBRARY_PATH, or give --python or --route staged"
    return 1
  fi
  remark=$(tail -n1 "$log")
}

doctor() { xrun_here "$ranks" --doctor; }

bindings() {
  # shellcheck disable=SC2016
  xrun_here "$ranks" --report-bindings \
    sh -c '[ "$XRUN_GPU" ] || { echo "gpu-check: XRUN_GPU is not set"; exit 1; }'
}

# trains_like_the_cpu STEPS COMMAND...: the command ends in `train` or one of its options.
trains_like_the_cpu() {
  local on_cpu=$scratch/weights-$1 on_gpu=$scratch/weights
  [[ -s $on_cpu ]] || limited train --device cpu --steps "$1" --save "$on_cpu" >/dev/null || return
  rm -f "$on_gpu"
  "${@:2}" --steps "$1" --save "$on_gpu" || return
  trouble="train used no GPU"
  grep -q '^device: gpu' "$log" || return 1
  trouble="the weights are not within 1e-4 of the CPU's"
  paste "$on_cpu" "$on_gpu" |
    awk 'NF != 2 || /nan|inf/ || ($1 - $2) ^ 2 >= 1e-8 { bad = 1 } END { exit bad || NR == 0 }'
}

eight_ranks() { trains_like_the_cpu 1000 xrun_here 8 train; }
training() { trains_like_the_cpu 300 on_route first train --device gpu; }
results() { on_route "$1" gpu-check-rank results "$route" "$max_mib"; }
rank_step() { on_route first gpu-check-rank "$1" "$route" "$max_mib"; }

# failing STEP CHECK_MODE SURVIVORS: the job fails. Each survivor must be told why, and exit with 0,
# which the job's status cannot show.
failing() {
  local status told closed
  # shellcheck disable=SC2016
  local watch='[ "$XRUN_RANK" -lt "$0" ] || exec "$@"
    trap "" TERM; "$@"; echo "rank $XRUN_RANK exited with $?"'
  on_route "$2" sh -c "$watch" "$3" gpu-check-rank "$1" "$route" 1
  status=$?
  ((status != out_of_time && status != skip)) || return "$status"
  told=$(grep -c '^told: ' "$log")
  closed=$(grep -c '^rank [0-9]* exited with 0$' "$log")
  trouble="$closed closed and exited well${trouble:+ ($trouble)}"
  trouble="$told of $3 ranks were told why, and $trouble"
  ((told == $3 && closed == $3))
}

# try_library NAME: whether it works here without xrun. Sets $devices to the GPUs that it can use.
try_library() {
  devices=$gpus
  if [[ $stand_ins && $1 != CUDA ]]; then
    devices=0 remark="on the CPU only" # the stand-in driver cannot carry a framework
  fi
  if ! command -v "$python" >/dev/null; then
    unusable[$1]="there is no $python"
  elif [[ ! -v unusable[$1] ]]; then
    limited "$python" "$scripts/libraries.py" "$1" "$devices"
    case $? in
      0) unusable[$1]='' ;;
      "$out_of_time") return "$out_of_time" ;;
      *) unusable[$1]=$trouble ;;
    esac
  fi
  trouble=${unusable[$1]}
  [[ -z $trouble ]] || return "$skip"
}

# with_library NAME SCRIPT ARGUMENT...: a Python job, if the library works here.
with_library() {
  try_library "$1" || return
  on_route first "$python" "$scripts/$2" "${@:3}" "$devices"
}

arrays() { with_library "$1" arrays.py "$1"; }
data_parallel() { with_library PyTorch ddp.py; }

# watched_job MODE: a job of watched.py, which is skipped if this PyTorch cannot be watched.
watched_job() {
  : >"$log" # with_library may run nothing
  with_library PyTorch watched.py "$1"
  local status=$? reason
  reason=$(grep -m1 '^gpu-check: xrun cannot watch ' "$log") || return "$status"
  trouble=${reason#gpu-check: }
  return "$skip"
}

skipped_call() {
  local stall_timeout=10 status # NCCL's first call makes its connections
  [[ -z $stand_ins ]] || stall_timeout=1
  watched_job skip
  status=$?
  ((status != out_of_time && status != skip)) || return "$status"
  trouble="xrun did not name rank $((ranks - 1)) and its call${trouble:+ ($trouble)}"
  ((status != 0)) &&
    grep -q "^xrun: .*waiting for rank $((ranks - 1)) on .* allreduce(43520 x f32" "$log"
}

sound_job() {
  watched_job sound || return
  ! trouble=$(grep '^xrun: ' "$log" | grep -m1 -v '^xrun: ranks share GPUs')
}

# preloading LIBRARY MODULES: ranks that are forked after those imports can use their GPUs. After
# an import that starts CUDA, xrun says so and starts them normally.
preloading() {
  local program=("$python" "$scripts/preloaded.py" "$1")
  try_library "$1" || return
  xrun_here "$ranks" --preload "$2" "${program[@]}" forked "$devices" || return
  ((devices > 0)) || return 0
  xrun_here "$ranks" -x "GPU_CHECK_LIBRARY=$1" --preload "$2,starts_cuda" "${program[@]}" \
    spawned "$devices" || return
  trouble="xrun did not say that an import started CUDA"
  grep -q '^xrun: .*importing starts_cuda started CUDA' "$log"
}

# Only an error fails. A missed target is slow, and on one GPU it says nothing of xrun.
speed() {
  local is_timing=yes status
  rank_step bandwidth
  status=$?
  case $status in
    0) trouble=$(grep -m1 '^target ' "$log") ;;
    "$out_of_time") ;;
    *) return "$status" ;;
  esac
  if [[ $stand_ins ]]; then
    trouble="stand-ins have no speed"
    return "$skip"
  fi
  remark=$trouble
  if ((gpus == 1)); then
    verdict=NOTE remark="not judged on one GPU; $remark"
  elif [[ $remark != "target met"* ]]; then
    verdict=SLOW
  fi
}

# The numbers are the seconds that are kept for each check when others overrun.
plan_checks() {
  local route='' library mode yardstick
  local -A modes=([first]=checked [deferred]=deferred)
  plan 20 "xrun -np 8 train" eight_ranks
  plan 3 "xrun gives each rank a GPU" bindings
  plan 5 "xrun --doctor" doctor
  for route in "${routes[@]}"; do
    for mode in first deferred; do plan 10 "results, ${modes[$mode]}" results "$mode"; done
    plan 10 "uneven calls, groups and requests" rank_step further
    plan 15 "splits and subsets" rank_step parts
    plan 10 messages rank_step messages
    plan 10 averages rank_step averages
    plan 10 train training
    plan 15 "sums from 8 B to $max_mib MiB" rank_step sums
    for mode in first deferred; do
      plan 8 "a killed rank, ${modes[$mode]}" failing kill "$mode" $((ranks - 1))
      plan 8 "a mismatch, ${modes[$mode]}" failing mismatch "$mode" "$ranks"
    done
  done
  for route in "${routes[@]}"; do
    plan 8 "Python with CUDA memory" arrays CUDA
    for library in PyTorch CuPy JAX; do plan 15 "Python with $library" arrays "$library"; done
    plan 25 "the backend of torch.distributed" with_library PyTorch backend.py
    plan 15 "Horovod's interface" with_library PyTorch horovod_api.py
    [[ $route == nccl ]] || continue
    plan 25 "PyTorch's DistributedDataParallel" data_parallel
    plan 30 "watching PyTorch, a skipped call" skipped_call
    plan 20 "watching PyTorch, a sound job" sound_job
  done
  route=''
  plan 8 "--preload with CUDA memory" preloading CUDA loads_cuda
  plan 25 "--preload with PyTorch" preloading PyTorch libraries,torch
  # Last, since some machines lack managed memory, or handle it badly.
  for route in "${routes[@]}"; do plan 5 "managed memory" rank_step managed; done
  # Time that the timings lack costs no verdict on correctness, so little is kept for them.
  for route in "${routes[@]}"; do
    yardstick="pinned copies"
    [[ $route != nccl ]] || yardstick=ncclAllReduce
    plan 15 "speed beside $yardstick" speed
  done
}
