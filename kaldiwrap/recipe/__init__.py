"""End-to-end workflows, as Kaldi's `run.sh`: training, updating and evaluating models, and running recipes."""

MAX_JOBS = 4096  # For `jobs` in a recipe and for `--jobs`. Declared here because the CLI must import it cheaply.
