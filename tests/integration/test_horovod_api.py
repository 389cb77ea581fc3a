"""xrun.torch as Horovod. cluster/test_python.py compares each call with the real one."""

import pytest

from support import python_ranks
from support.commands import SOURCE_DIR, output_of
from support.python_ranks import PROGRAMS, assert_checks_pass, python_of


@pytest.fixture
def env(build_dir):
    return python_ranks.environment(build_dir)


def test_calls_and_training(xrun, env):
    argv = [python_of("pytorch"), PROGRAMS / "hvd_checks_training.py", "cpu"]
    result = xrun("-np", 3, *argv, env=env, timeout=300)
    assert_checks_pass(result, "hvd_checks_*.py", 3)
    assert "xrun:" not in result.stderr, result.stderr


def test_the_recipe_ends_with_the_bits_of_horovods_weights(xrun, env):
    script = """if True:
        import runpy, sys, torch
        recipe, weights = sys.argv[1], []
        for sys.argv[1] in "xrun.torch", "horovod.torch":
            weights.append(runpy.run_path(recipe)["model"].state_dict())
        torch.testing.assert_close(*weights, rtol=0, atol=0)
    """
    argv = [python_of("horovod"), "-c", script, SOURCE_DIR / "tests/benchmarks/horovod_recipe.py"]
    assert output_of(xrun("-np", 2, *argv, env=env, timeout=300)).count("ready size=2\n") == 2


@pytest.mark.parametrize(
    ("fault", "mentions"),
    [
        ("skips", ["PeerLeftError: allreduce 'loss' failed: rank 1"]),
        (
            "stalls",
            ["DeadlineError: unnamed call 2, allreduce of float32 [2]", "waiting for rank 1"],
        ),
        ("stalls_beside_another_call", ["'of rank 0' was called by rank 0 but not by rank 1"]),
        ("raises_with_a_call_open", ["xrun: rank 1", "KeyError"]),
        ("disagrees_unawaited", ["MismatchError at exit", "allreduce 'nobody waits'"]),
        ("exits_before_its_step", ["xrun: rank 1", "status 3", "between backward() and step()"]),
    ],
)
def test_a_rank_that_fails_the_other_is_named(xrun, env, fault, mentions):
    argv = [python_of("horovod"), PROGRAMS / "hvd_faults.py", fault]
    limit = ["--stall-check-shutdown-time-seconds", 3] if "stalls" in fault else []
    result = xrun("-np", 2, "--preload", "torch", *limit, *argv, env=env, timeout=120)
    assert result.returncode == 3 if fault == "exits_before_its_step" else result.returncode != 0
    assert all(mention in result.stderr for mention in mentions), result.stderr
