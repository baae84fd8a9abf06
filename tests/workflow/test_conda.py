import re

import pytest
from documents import lab_source, program
from projects import PAGE_AND_FIGURES, ROOT, add_users_study, configure, copy_project, run, snakemake

from refgames.storage.files import read_json


@pytest.mark.parametrize("name", ["cpu.yaml", "cuda.yaml", "cuda12.yaml", "snakemake.txt"])
def test_a_lock_pins_every_package_with_a_hash_and_names_no_server(name):
    text = (ROOT / "envs" / name).read_text()
    lines = [line.lstrip(" -") for line in text.splitlines()[1:]]
    packages = [line for line in lines if not line.endswith(":") and line != "conda-forge"]
    assert len(packages) > 50
    assert [line for line in packages if not re.match(r"\S+=\S*=\S+ (# |--hash=)sha256:\w{64}", line)] == []
    assert "://" not in text


@pytest.mark.parametrize(
    ("lock", "pins", "cuda"), [("cuda", "requirements.txt", "13"), ("cuda12", "requirements-cuda12.txt", "12")]
)
def test_a_cuda_lock_holds_the_build_that_make_installs_and_is_checked(lock, pins, cuda):
    locked, installed = (
        set(re.findall(r"\S+==\S+", (ROOT / name).read_text())) for name in (f"envs/{lock}.yaml", pins)
    )
    assert locked <= installed
    assert re.findall(r"nvidia-cudnn-cu(\d+)", " ".join(locked)) == [cuda]
    assert (ROOT / f"envs/{lock}.post-deploy.sh").read_text() == (ROOT / "envs/cpu.post-deploy.sh").read_text()


@pytest.mark.slow
def test_jobs_run_in_the_locked_environment_and_stay_current_outside_it(tmp_path, cache):
    program("conda")
    project = copy_project(tmp_path / "project")
    # A module that Snakemake's environment can import, and the job's cannot.
    (tmp_path / "my_lab.py").write_text(lab_source())
    configure(project, cache=cache, temporal__metrics="my_lab:message_entropy", packages=["einops==0.8.1"])
    table = add_users_study(project)
    snakemake(project, table, *PAGE_AND_FIGURES, "--sdm", "conda", REFGAMES_ENVIRONMENT="cpu", PYTHONPATH=str(tmp_path))
    assert "message_entropy" in (project / "results/tiny/temporal/runs.csv").read_text()
    assert read_json(project / "results/tiny/work/receipts/noisy_train/noise=0.0-seed=0.json")["environment"]["conda"]
    (environment,) = read_json(project / "results/tiny/provenance.json")["environments"]
    assert environment["conda"]
    assert f"  - pandas={environment['packages']['pandas']}=" in (ROOT / "envs/cpu.yaml").read_text()
    assert "compiled kernels" not in (project / "results/tiny/logs/train_pack/base-p0.5-block0.log").read_text()
    assert "Nothing to be done" in snakemake(project, table, *PAGE_AND_FIGURES[1:], PYTHONPATH=str(tmp_path)).stdout

    (lock,) = project.glob(".snakemake/conda/*.yaml")
    run([lock.with_suffix("") / "bin/python", "-c", "import einops"], project)
    lock.write_text(re.sub(r"(- pandas=.*sha256:)\w+", r"\g<1>0", lock.read_text()))
    check = run(["bash", "envs/cpu.post-deploy.sh"], project, check=False, CONDA_PREFIX=str(lock.with_suffix("")))
    assert "differs from its lock in: pandas=" in check.stdout
