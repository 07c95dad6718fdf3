#!/usr/bin/env bash
# Runs a recipe in threads, under run.pl, and under a real Slurm with one job cancelled, and compares the models.
# Usage: tools/slurm-same-model.sh RECIPE.toml RUN_PL NEW_DIR
set -euo pipefail

if [[ ${1:-} == --cancelling ]]; then
  kaldiwrap run "$2" -o "$3" --cmd "slurm --mem 2G" --nj 2 &
  # Well into training, when both workers are in use.
  until compgen -G "$3/stages.work/*/am-lda/scratch/sorted.1" >/dev/null; do
    kill -0 $! && sleep 0.1 || exit 1
  done
  job=$(squeue -ht running -o %i | sed -n 1p)
  echo "Cancelling Slurm job $job" >&2
  scancel "$job"
  wait $!
  exit
fi

[[ $# == 3 ]] || { echo "Usage: $0 RECIPE.toml RUN_PL NEW_DIR" >&2 && exit 2; }
recipe=$1 run_pl=$2 out=$3
mkdir "$out"
time kaldiwrap run "$recipe" -o "$out/threads" --cmd "" --nj 2
time kaldiwrap run "$recipe" -o "$out/run.pl" --cmd "$run_pl" --nj 3
time "$(dirname "$0")/slurm.sh" bash "$0" --cancelling "$recipe" "$out/slurm"
for other in run.pl slurm; do
  diff -rq --exclude stages.work --exclude 'results.*' "$out/threads" "$out/$other"
  echo "The model from $other is the same, byte for byte."
  diff "$out/threads/results.md" "$out/$other/results.md" && echo "So is its page of results."
done
