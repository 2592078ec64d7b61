import asyncio
import gc
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from bec_ray.distributed.patches import let_probes_finish


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Serve's own use of pydantic
def test_a_routers_abandoned_probes_are_freed(embedded_ray, wait_for):
    import ray
    from ray.serve._private.request_router.replica_wrapper import RunningReplica

    @ray.remote
    class Idle:
        async def get_num_ongoing_requests(self):
            return 7

    def held():
        gc.collect()
        return sum(type(each) is Future and each.cancelled() for each in gc.get_objects())

    async def abandon(replica):
        assert await RunningReplica.get_queue_len(replica, deadline_s=1) == 7
        for _ in range(300):
            probe = asyncio.create_task(RunningReplica.get_queue_len(replica, deadline_s=1))
            await asyncio.sleep(0)
            probe.cancel()
            await asyncio.wait([probe])

    let_probes_finish()
    before, replica = held(), SimpleNamespace(_actor_handle=Idle.remote())
    asyncio.run(abandon(replica))
    wait_for(lambda: held() <= before)
