"""Both of srun's ways to start MPI, under a real Slurm of one node that lives in namespaces of its own.

It needs root, and Debian's slurmctld, slurmd, slurm-client and munge; for PMIx, also libopenmpi3 and
libpmix-dev.
"""

import ctypes.util
import os
import shutil
import sys

import pytest
from test_hosts import NAMESPACES, assert_same_updates, run

ONE_NODE = r"""
set -e
PATH=$PATH:/usr/sbin:/sbin
mount -t sysfs sysfs /sys
hostname localhost
ip link set lo up
ip link add name cable type veth peer name other  # Slurm resolves no name without an address
ip address add 192.0.2.1/24 dev cable
ip link set cable up
ip link set other up
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
chmod 755 "$home"
export SLURM_CONF=$home/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost
AuthInfo=socket=$home/munge
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
NodeName=localhost CPUs=2
PartitionName=all Nodes=localhost Default=YES
END
echo CgroupPlugin=cgroup/v1 >"$home/cgroup.conf"  # this one leaves the machine's control groups alone
mkdir "$home/spool"
mungekey --keyfile "$home/key"
munged --force --key-file "$home/key" --socket "$home/munge" --pid-file "$home/munge.pid" \
    --log-file "$home/munge.log" --seed-file "$home/seed"
slurmctld
slurmd
until sinfo --noheader --format %t | grep -qx idle; do sleep 0.1; done
srun --ntasks 2 --kill-on-bad-exit "$@"
"""


@pytest.mark.parametrize("mode", ["pmi2", "pmix"])
def test_srun_gives_the_updates_of_one_process(mode, tmp_path, monkeypatch):
    if sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("slurmd"):
        pytest.skip("needs Slurm, and root")
    if mode == "pmix":  # which Open MPI speaks, and PyPI's MPICH does not
        if not ctypes.util.find_library("pmix"):
            pytest.skip("needs Open MPI and PMIx")
        monkeypatch.setenv("MPI4PY_LIBMPI", "libmpi.so.40")
    isolated = [flag for flag in NAMESPACES if flag != "--map-root-user"]  # Slurm sets its tasks' groups
    done = run(
        tmp_path, "two", "never", launcher=[*isolated, "bash", "-c", ONE_NODE, "slurm", f"--mpi={mode}"]
    )
    assert done.returncode == 0, done.stderr
    places = [(tmp_path / f"rank-{n}").read_text() for n in (0, 1)]
    assert places == ["localhost (0, 2, 0, 2)", "localhost (1, 2, 1, 2)"]
    assert_same_updates(tmp_path, "two")
