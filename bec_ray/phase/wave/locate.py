"""The centre and the cutoff, from searches that have not yet found the field.

The cutoff's hard edge carries much of what the image says about the phase, and half a pixel's
error in the centre blunts it. Even a molten search feels that edge better than the density does.
"""

import numpy as np

from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.replicas import DAMPING, time_average
from bec_ray.phase.wave.search import NoiseProfile, Search
from bec_ray.phase.wave.trials import filling

_PROBES_X0 = 0.07 * np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
_FURTHEST_X0 = 0.2  # in one step
_FILLED = 0.66  # the least `filling` of a shell that is added


def locate(
    cloud: ExpandedCloud, profile: NoiseProfile, random: np.random.Generator
) -> ExpandedCloud:
    """The density's ramp gives the centre to 0.1 oscillator lengths, and may miss one shell."""
    cloud = _centred(cloud, profile, random, 20)
    if Search(cloud, profile).refills:  # then the ramp errs less often than this test
        return _centred(cloud, profile, random, 20)
    wider = cloud.moved(0, 0, 1)
    filled = filling(time_average(Search(wider, profile), random, 60)) > _FILLED
    return _centred(wider if filled else cloud, profile, random, 30)


def _centred(
    cloud: ExpandedCloud, profile: NoiseProfile, random: np.random.Generator, snapshots: int
) -> ExpandedCloud:
    """Move to where the drag vanishes, by a straight line through four probes."""
    drags, modes = [], None
    for probe in _PROBES_X0:
        search = Search(cloud.moved(*probe), profile)
        search.restart(random) if modes is None else search.resume(modes)
        search.softness, felt = 0.3, []
        for _ in range(snapshots):
            search.wander(60, DAMPING[search.refills])
            felt.append(search.drag())
        drags.append(np.mean(felt[3:], axis=0))
        modes = search.modes()
    slope = np.vdot(_PROBES_X0, drags) / np.vdot(_PROBES_X0, _PROBES_X0)
    if not slope > 0:
        return cloud
    return cloud.moved(*np.clip(-np.mean(drags, axis=0) / slope, -_FURTHEST_X0, _FURTHEST_X0))
