"""Running jobs on workers that a Kaldi launcher or Slurm starts."""
