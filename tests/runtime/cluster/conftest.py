import pytest

# Like queue.pl, this forwards little of the environment, waits for a separate job process, and cancels that job
# on SIGTERM. With --hold, the job stays queued.
LAUNCHER = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do
  case $1 in
    --hold) hold=$2 ;;
    --mem | --max-jobs-run) ;;
    *) echo "launch.sh: option $1 is not described in the configuration" >&2 && exit 1 ;;
  esac
  shift 2
done
number=${1#*:} log=$2
shift 2
trap '[ -z "$job" ] || kill $job; echo "cancelled $number" >>queue.txt; exit 2' TERM
echo "submitted $number" >>queue.txt
while [ "$hold" ]; do sleep 0.1; done
env -i PATH=/usr/bin:/bin $(echo "$@" | sed "s/JOB/$number/g") >"$log" 2>&1 &
job=$!
wait $job
"""


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """The launcher's path relative to `tmp_path`, which becomes the working directory."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "launch.sh").write_text(LAUNCHER)
    (tmp_path / "launch.sh").chmod(0o755)
    (tmp_path / "queue.txt").touch()
    return "./launch.sh"


@pytest.fixture
def count_events(tmp_path):
    """Count the jobs that logged an event, such as "submitted"."""
    return lambda event: len({line for line in (tmp_path / "queue.txt").open() if line.startswith(event)})
