#!/usr/bin/env bash
# Runs a command beside a real single-node Slurm, which is started for it and stopped after it.
# Usage: tools/slurm.sh COMMAND...    for example: tools/slurm.sh kaldiwrap run recipe.toml --cmd slurm
#
# Needs root, and Debian's slurm-wlm, munge and iproute2. The daemons and the command have a network
# namespace of their own, with only loopback, and a process namespace that ends with the command.
# The node offers SLURM_NODE_CPUS slots (default: one for each core), in the partition that slurm.pl expects.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [[ ${1:-} != --inside ]]; then
  [[ $# -gt 0 ]] || { echo "Usage: $0 COMMAND..." >&2 && exit 2; }
  for program in slurmctld slurmd sbatch munged ip unshare; do
    command -v $program >/dev/null || { echo "$program is missing: apt install slurm-wlm munge iproute2" >&2 && exit 1; }
  done
  unshare --net true 2>/dev/null || { echo "Cannot make a network namespace: run this as root" >&2 && exit 1; }
  exec unshare --net --pid --mount-proc --fork --kill-child bash "$0" --inside "$@"
fi
shift

state=$(mktemp -d /tmp/slurm.XXXXXX)
trap 'kill -9 $(jobs -p) 2>/dev/null || true; wait 2>/dev/null; rm -rf "$state"' EXIT
chmod 711 "$state" # munged insists
mkdir "$state/controller" "$state/node"
ip link set lo up
# With no address but 127.0.0.1, glibc takes IPv4 to be absent, and Slurm cannot resolve its own.
ip address add 127.0.0.2/8 dev lo

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=loopback
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
NodeName=node NodeAddr=127.0.0.1 CPUs=${SLURM_NODE_CPUS:-$(nproc)} RealMemory=$(awk '/MemTotal/ {print int($2 / 1024)}' /proc/meminfo)
PartitionName=shared Nodes=node Default=YES
END

(umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
munged --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
  --log-file "$state/munge.log" --seed-file "$state/munge.seed"
setsid slurmctld -D &>"$state/controller.log" &
setsid slurmd -D -N node &>"$state/node.log" &
until [[ $(sinfo -ho %T 2>/dev/null) == idle ]]; do
  ((SECONDS < 60)) || { echo "Slurm did not start:" >&2 && tail "$state"/*.log >&2 && exit 1; }
  sleep 0.2
done

# This shell is the namespace's first process, so the daemons and any jobs end with it.
trap : INT
"$@"
