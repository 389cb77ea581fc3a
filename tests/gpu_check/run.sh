#!/bin/bash
# Checks xrun on this machine's GPUs. It runs from a bundle, as BUNDLE/gpu-check.
# shellcheck disable=SC2317 # checks.sh calls functions of this file
set -uo pipefail
bundle=$(dirname "$(readlink -f "$0")")
scripts=$bundle/share/xrun/gpu-check

usage() {
  cat <<END
usage: gpu-check [--route nccl|staged] [--only TEXT]... [--python PROGRAM] [--max-mib N]
                 [--time-limit SECONDS]

  --route       check only this route
  --only        run only the checks whose name holds this text
  --python      the Python that has PyTorch, CuPy, JAX or NCCL's wheel (python3)
  --max-mib     the largest buffer, from 1 to 16384 MiB (1024)
  --time-limit  for the whole check (540)

It uses up to 8 of the GPUs in sight. The exit status is 1 if a check failed, and 3 if none did
but a target for speed was missed.
END
}

refuse() {
  echo "gpu-check: $1" >&2
  exit 2
}

routes=(nccl staged) only=() python=python3 max_mib=1024 time_limit=540
while (($#)); do
  value=${2-}
  case $1 in
    -h | --help) usage && exit ;;
    --route)
      [[ $value =~ ^(nccl|staged)$ ]] || refuse "--route takes nccl or staged"
      routes=("$value")
      ;;
    --only)
      [[ $value && $value != --help ]] || refuse "--only takes part of a check's name"
      only+=("$value")
      ;;
    --python)
      command -v -- "$value" >/dev/null || refuse "--python takes a program, and '$value' is none"
      python=$value
      ;;
    --max-mib)
      if [[ ! $value =~ ^[1-9][0-9]{0,4}$ ]] || ((value > 16384)); then
        refuse "--max-mib takes a number from 1 to 16384"
      fi
      max_mib=$value
      ;;
    --time-limit)
      [[ $value =~ ^[1-9][0-9]{0,5}$ ]] || refuse "--time-limit takes a number of seconds"
      time_limit=$value
      ;;
    *) refuse "unknown option $1; see --help" ;;
  esac
  shift 2
done

[[ $bundle != *[:\;]* ]] || refuse "move the bundle to a path with no colon or semicolon"
# shellcheck source=tests/gpu_check/checks.sh
source "$scripts/checks.sh" || exit 2
scratch=$(mktemp -d) || exit 2
job=
trap 'rm -rf "$scratch"' EXIT
trap '[[ -z $job ]] || kill "$job"; wait; exit 130' INT TERM HUP

# The user's defaults could change the output, or name other hosts.
unset "${!XRUN_OPT_@}"
export XRUN_OPT_CONFIG=/dev/null LC_ALL=C PATH=$bundle/bin:$PATH
export PYTHONPATH=$bundle/lib/python${PYTHONPATH:+:$PYTHONPATH}
export NCCL_DEBUG=${NCCL_DEBUG:-WARN} CUPY_CACHE_DIR=${CUPY_CACHE_DIR:-$scratch/cupy}

readonly out_of_time=124 skip=77
log=$scratch/log
summary=() settings=() route='' stand_ins='' is_timing='' trouble=''
declare -A counts=([FAIL]=0 [SLOW]=0 [SKIP]=0)

record() {
  summary+=("$1  $2")
  counts[$1]=$((${counts[$1]-0} + 1))
}

finish() {
  local outcome=PASS status=0
  printf '\n== Summary\n'
  printf '%s\n' "${summary[@]}"
  if ((counts[FAIL])); then
    outcome="FAIL${stand_ins:+, on stand-ins}" status=1
  elif [[ $stand_ins ]]; then
    outcome="PASS on stand-ins only, which says nothing of real GPUs"
  else
    ((counts[SLOW] == 0)) || outcome="PASS for correctness, but SLOW" status=3
    ((counts[SKIP] == 0)) || outcome+="; ${counts[SKIP]} skipped"
  fi
  echo "gpu-check: $outcome"
  exit "$status"
}

# limited COMMAND...: runs it until $deadline, shows its output, and keeps that in $log. If it
# fails, $trouble says how, and the status is $out_of_time or 1.
limited() {
  local seconds=$((deadline - SECONDS)) status
  : >"$log"
  trouble=''
  if ((seconds <= 0)); then
    trouble="no time was left"
    return "$out_of_time"
  fi
  timeout --kill-after 15 "$seconds" "$@" >"$log" 2>&1 &
  job=$!
  tail --lines +1 --follow --sleep-interval 0.05 --pid "$job" "$log" &
  wait "$job"
  status=$? job=
  wait
  ((status != 0)) || return 0
  if ((SECONDS >= deadline)); then # not the status: xrun's own deadlines give timeout's 124 too
    trouble="not done after $seconds s"
    return "$out_of_time"
  fi
  trouble=$(grep -E -m1 '^(gpu-check|train|xrun: summary): ' "$log" || tail -n1 "$log")
  trouble=${trouble#gpu-check: }
  trouble=${trouble:-exit status $status}
  return 1
}

# step SECONDS NAME CHECK ARGUMENT...: a check that passes may set $remark, and another $verdict.
step() {
  local deadline=$((SECONDS + $1 < time_limit ? SECONDS + $1 : time_limit)) verdict=PASS remark=''
  printf '\n== %s (at %d s)\n' "$2" "$SECONDS"
  "${@:3}"
  case $? in
    0) record "$verdict" "$2${remark:+: $remark}" ;;
    "$skip") record SKIP "$2: $trouble" ;;
    *) record FAIL "$2: $trouble" ;;
  esac
}

# plan SECONDS NAME CHECK ARGUMENT...: adds a check on $route, if it was asked for.
planned=() reserved=0
plan() {
  local name=${route:+$route: }$2 text
  for text in "${only[@]-}"; do
    [[ ${name,,} == *"${text,,}"* ]] || continue
    planned+=("$1|$route|$name|${*:3}")
    reserved=$((reserved + $1))
    return
  done
}

step 90 "a GPU and its driver" machine
((counts[FAIL] == 0)) || finish
plan_checks
((${#planned[@]})) || refuse "no check's name holds the text of --only"
[[ ${routes[0]} != nccl ]] || step 90 NCCL nccl
((gpus > 1)) || record NOTE "with one GPU, the ranks share it and NCCL joins them by sockets"

# A check may overrun, as when a disk is cold, but not into the time that is kept for later ones.
for entry in "${planned[@]}"; do
  IFS='|' read -r own route name command <<<"$entry"
  read -ra command <<<"$command"
  reserved=$((reserved - own))
  seconds=$((time_limit - SECONDS - reserved)) most=$((60 + 5 * own))
  step $((seconds < own ? own : seconds > most ? most : seconds)) "$name" "${command[@]}"
done
finish
