import pytest

from bec_ray.core.errors import BecRayError
from bec_ray.distributed.generate import _Stored


def test_a_task_that_keeps_dying_is_given_up_until_the_next_run(tmp_path):
    def die(_):
        raise SystemExit

    task = _Stored(die, tmp_path)
    for _ in range(4):
        with pytest.raises(SystemExit):
            task(0)
    with pytest.raises(BecRayError, match="died 4 times"):
        task(0)
    with pytest.raises(SystemExit):
        _Stored(die, tmp_path)(0)
    with pytest.raises(BecRayError, match="storage that all nodes share"):
        _Stored(die, tmp_path / "elsewhere")(0)
