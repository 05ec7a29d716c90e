"""Two ranks on two hosts, which are network namespaces of this machine; and what Slurm's launchers set."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from test_ranks import MPIEXEC

from tinyct import Encoder, TinyctError, backend
from tinyct.training import checkpoint

NAMESPACES = [
    "unshare",
    "--map-root-user",
    "--net",
    "--uts",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]

# This shell is the first host. The second is another namespace, at the far end of a virtual cable.
TWO_HOSTS = r"""
set -e
PATH=$PATH:/usr/sbin:/sbin
unshare --net --uts --mount sleep infinity >/dev/null 2>&1 &
export SECOND=$!
until [ "$(readlink /proc/$SECOND/ns/uts)" != "$(readlink /proc/self/ns/uts)" ]; do sleep 0.01; done
ip link add name cable type veth peer name cable netns $SECOND
cat >ssh <<'END'
#!/bin/sh
shift 2  # as in: ssh -x HOST COMMAND
exec nsenter --target $SECOND --net --uts --mount --wd="$PWD" sh -ec "$*"
END
chmod +x ssh
up="mount -t sysfs sysfs /sys; ip link set lo up; ip link set cable up"
sh -ec "$up; ip address add 192.0.2.1/24 dev cable; hostname 192.0.2.1"
./ssh -x second "$up; ip address add 192.0.2.2/24 dev cable; hostname 192.0.2.2"
mpiexec=$1
shift
export UCX_TLS=tcp,self FI_PROVIDER=tcp  # no shared memory
"$mpiexec" -launcher ssh -launcher-exec "$PWD/ssh" -hosts 192.0.2.1,192.0.2.2 -n 2 "$@"
"""

# Plain gradient descent, since Adam would hide a gradient that is wrong by a factor.
RUN = """
import os, pathlib, signal, socket, sys, tinyct
from helpers import TEXTS
from tinyct.backend import launch

def after(record):
    pathlib.Path(f"rank-{launch().rank}").write_text(f"{socket.gethostname()} {tuple(launch())}")
    if record["step"] == 3 and launch().rank == 1 and sys.argv[2] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)

settings = {"steps": 5, "batch_size": 5, "save_every": 2, "optimizer": "sgd", "lr": 0.1, "max_grad_norm": 0}
tinyct.train("simcse", TEXTS, out=sys.argv[1], resume=True, callback=after, **settings)
"""


def run(folder, *arguments, launcher=()):
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.run(
        [*launcher, sys.executable, "-c", RUN, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": paths, "TINYCT_KERNELS": "off"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=200,
    )


def assert_same_updates(folder, out):
    assert run(folder, "alone", "never").returncode == 0
    alone, together = (Encoder.load(folder / name).state_dict() for name in ("alone", out))
    for name in alone:
        np.testing.assert_allclose(together[name], alone[name], atol=2e-5, err_msg=name)


def has_namespaces():
    probe = "PATH=$PATH:/usr/sbin:/sbin; ip link add name one type veth peer name other"
    return (
        sys.platform == "linux"
        and not subprocess.run([*NAMESPACES, "sh", "-c", probe], capture_output=True).returncode
    )


def test_two_hosts_give_the_updates_of_one_process_and_go_on_after_one_is_killed(tmp_path):
    if not (MPIEXEC and has_namespaces()):
        pytest.skip("needs mpiexec, ip, and leave to make network namespaces")
    launcher = [*NAMESPACES, "bash", "-c", TWO_HOSTS, "two-hosts", MPIEXEC]
    killed = run(tmp_path, "two", "kill", launcher=launcher)
    assert killed.returncode != 0 and "BAD TERMINATION" in killed.stdout, killed
    assert "192.0.2.2" in killed.stdout  # it names the host
    assert (
        json.loads(checkpoint.read_safetensors(tmp_path / "two" / checkpoint.FILE)[1]["tinyct"])["step"] == 2
    )

    resumed = run(tmp_path, "two", "never", launcher=launcher)
    assert resumed.returncode == 0, resumed
    places = [Path(tmp_path, f"rank-{n}").read_text() for n in (0, 1)]
    assert places == ["192.0.2.1 (0, 2, 0, 1)", "192.0.2.2 (1, 2, 0, 1)"]  # each is alone on its host
    assert_same_updates(tmp_path, "two")


@pytest.mark.parametrize(
    "variables, size, found",
    [
        ({"PMI_SIZE": "4", "SLURM_STEP_NUM_TASKS": "4"}, 4, 4),  # srun --mpi=pmi2
        ({"PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "4"}, 4, 4),  # srun --mpi=pmix
        ({"PMIX_RANK": "0"}, 4, 4),  # another launcher of PMIx
        ({"PMIX_RANK": "0"}, 1, None),
        ({"PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "1"}, None, None),  # MPI is not even started
        ({"SLURM_STEP_NUM_TASKS": "4"}, None, None),  # srun --mpi=none: four runs apart
        ({"PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "4"}, 1, "4 processes were started and mpi4py sees 1"),
    ],
)
def test_what_a_launcher_sets_decides_whether_mpi_is_asked(variables, size, found, monkeypatch):
    mpi = size and SimpleNamespace(COMM_WORLD=SimpleNamespace(size=size))
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", mpi)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if isinstance(found, str):
        with pytest.raises(TinyctError, match=found):
            backend.mpi_world()
    else:
        assert getattr(backend.mpi_world(), "size", None) == found
