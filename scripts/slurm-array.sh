#!/bin/bash
# One study as a Slurm job array, a shard for each task:
#
#   sbatch --array=0-7 --cpus-per-task=16 --mem=16G --time=4:00:00 \
#       scripts/slurm-array.sh study.toml --out results/study
#
# The arguments go to `depthscope run`, or to `depthscope search` if the first is "search". Set
# DEPTHSCOPE if the command is not on the PATH. Two minutes before its time limit a task saves its
# runs and, if it got anywhere, requeues itself. After any other interruption, submit the same line
# again.
#
#SBATCH --job-name=depthscope
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -u

# Any N consecutive task numbers, modulo N, are all N shards. To submit only some tasks again, as
# with --array=2,5, set SHARDS to the first array's size.
shards=${SHARDS:-${SLURM_ARRAY_TASK_COUNT:?submit this with sbatch --array=0-N}}
if [[ -z ${SHARDS:-} ]] && ((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 != shards)); then
  echo "This array has gaps, so it would not cover the study. Give a range such as --array=0-7," \
    "or set SHARDS to the number of shards to run only some of them." >&2
  exit 2
fi

command=run
if [[ ${1:-} == search ]]; then
  command=search
  shift
fi

# A task uses all the processors that it was given, unless the arguments have --threads.
if [[ -n ${SLURM_CPUS_PER_TASK:-${SLURM_CPUS_ON_NODE:-}} ]]; then
  export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}
fi

# Until the study can save its runs it ignores the warning. Dying of it would look like progress.
trap '' USR1
# A batch script gets the signals itself, and handles them only while it waits.
"${DEPTHSCOPE:-depthscope}" "$command" "$@" --shard "$((SLURM_ARRAY_TASK_ID % shards))/$shards" \
    --require-progress &
study=$!
trap 'signalled=1; kill -USR1 $study' USR1
trap 'signalled=1; kill -TERM $study' TERM

signalled=1
while ((signalled)); do
  signalled=0
  wait $study
  status=$?
done

if ((status == 128 + $(kill -l USR1))); then
  scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
