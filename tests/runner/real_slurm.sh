#!/usr/bin/env bash
# Runs on_slurm.py against a real one-node Slurm, from Debian's slurmctld, slurmd and slurm-client.
# Needs root. The cluster has no authentication, so it lives in a network namespace of its own.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

if [[ ${1:-} != --inside ]]; then
    exec unshare --net "$here/$(basename "$0")" --inside "$@"
fi
shift

# Slurm resolves no address until an interface other than lo has one.
ip link set lo up
ip link add slurm0 type veth peer name slurm1
ip address add 127.1.0.1/32 dev slurm0
ip link set slurm0 up

cluster=$(mktemp -d)
export SLURM_CONF=$cluster/slurm.conf
host=$(hostname -s)
mkdir "$cluster/state" "$cluster/spool"
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
# A requeued job waits until its old credential has expired, which by default takes two minutes.
AuthInfo=cred_expire=10
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=2
ReturnToService=2
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF

slurmctld -D > "$cluster/slurmctld.log" 2>&1 &
controller=$!
slurmd -D > "$cluster/slurmd.log" 2>&1 &
node=$!
stop() {
    local status=$?
    ((status == 0)) || tail -n 20 "$cluster"/*.log
    scancel --quiet --user=root || true
    for _ in {1..20}; do [[ -n $(squeue --noheader) ]] || break; sleep 0.5; done
    kill "$controller" "$node"
    wait
    rm -rf "$cluster"
}
trap stop EXIT

for _ in {1..60}; do [[ $(sinfo --noheader --format=%t) != idle ]] || break; sleep 0.5; done
python -m pytest "$here/on_slurm.py" "$@"
