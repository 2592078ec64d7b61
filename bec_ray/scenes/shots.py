"""Random cameras, and what labs and their files then do to an image."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from bec_ray.imaging import artefacts
from bec_ray.imaging.forward import ForwardModel
from bec_ray.scenes.batch import Draw, SceneBatch

MARGIN = 8  # pixels that are cut from each side, where the periodic optics wrap around


def photographed(scene: SceneBatch) -> SceneBatch:
    """A shot of each gas, from clean to so noisy that a core is lost. Unknown pixels are NaN."""
    draw = Draw(len(scene.image), scene.image.device)
    # A matched filter sees a core with this ratio of signal to noise.
    contrast = draw.log_uniform(3.8, 24) * torch.where(
        draw.chance(0.25), draw.log_uniform(1, 20), 1
    )
    noise = draw.chance(0.86) * scene.depth * math.sqrt(math.pi) * scene.width / contrast
    image = torch.empty_like(scene.envelope)
    for half, thick in ((slice(0, None, 2), False), (slice(1, None, 2), True)):
        camera = _camera(scene, half, noise[half].clamp(max=1), thick=thick)
        image[half] = camera.sample(scene.image[half])
    image, envelope = (part[:, MARGIN:-MARGIN, MARGIN:-MARGIN] for part in (image, scene.envelope))
    scene = replace(scene, image=image, envelope=envelope, places=scene.places - MARGIN * (1 + 1j))
    image = torch.where(draw.chance(0.65), _flawed(draw, scene), image)
    wrong = draw.chance(0.04)
    image = torch.where(wrong, _no_density(draw, image, envelope), image)
    image = _masked(draw, _stored(draw, image), envelope)
    return replace(
        scene, image=image, envelope=envelope * ~wrong, present=scene.present & ~wrong[:, 0]
    )


def _no_density(draw: Draw, image: Tensor, envelope: Tensor) -> Tensor:
    """What may be given by mistake: the shadow in place of the cloud, or some other picture."""
    smooth = draw.ripples(image, draw.log_uniform(2, 14))
    edges = sum(
        draw.normal(1, 1) * (draw.swell(image, knots) > draw.uniform(-0.5, 1))
        for knots in (3, 5, 9, 20)
    )
    other = 0.5 + draw.log_uniform(0.02, 0.3) * smooth + draw.chance(0.6) * 0.25 * edges
    other = other + draw.uniform() ** 2 * 0.3 * (image - envelope)
    return torch.where(draw.chance(0.4), 1 - image, other)


def _camera(scene: SceneBatch, part: slice, noise: Tensor, *, thick: bool) -> ForwardModel:
    """The `noise` of a pixel at the peak is shared between the atoms and the light."""
    draw, blur = Draw(len(noise), noise.device), scene.blur[part]
    side, zoom = scene.envelope.shape[-1], scene.image.shape[-1] // scene.envelope.shape[-1]
    axis = torch.arange(side, device=noise.device) - (side - 1) / 2
    share = draw.uniform(-0.35, 1.25).clamp(0, 1)
    white = noise * (1 - share).sqrt()
    # A pupil that passes wave numbers up to 1.5/σ dims a core about as much as a Gaussian does.
    pupil = draw.chance(0.4) & (blur > 0.3)
    aperture = torch.where(pupil, draw.uniform(1.3, 2.2) / blur.clamp(min=0.3), 99)
    aberration = pupil * draw.chance(0.6) * 2 / aperture**2
    model = ForwardModel(
        1 / zoom,
        imaged_fraction=1 / (noise**2 * share).clamp(min=1e-6),
        counted=(noise * share > 0).float(),
        aperture=aperture,
        defocus=aberration * draw.uniform(-1.5, 1.5),
        astigmatism=aberration * draw.uniform(-0.7, 0.7),
        blur=blur * torch.where(pupil, draw.uniform(0, 0.5), 1),
        axes=(axis, axis) if zoom > 1 else None,
        pixel=float(zoom > 1),
        white_noise=white,
    )
    if not thick:
        return model
    depth = draw.log_uniform(0.2, 3.5)
    saturation = draw.chance(0.4) * draw.log_uniform(0.1, 5)
    section = depth + saturation * -(-depth).expm1()
    photons = (1 + (0.7 * depth).exp()) * ((1 + saturation / 2) / section / (white + 1e-9)) ** 2
    # The probe is a beam, which may leave a part of the frame dark.
    beam = axis + 1j * axis[:, None] - side * draw.uniform(0, 0.4) * draw.turn()
    beam = draw.chance(0.1) * (beam.abs() / (side * draw.uniform(0.25, 0.7))) ** draw.log_uniform(
        2, 12
    )
    return replace(
        model,
        cross_section=section / model.imaged_fraction,
        saturation=saturation,
        detuning=draw.chance(0.15) * draw.uniform(-0.6, 0.6),
        stray_light=draw.chance(0.3) * draw.log_uniform(0.005, 0.1),
        photons=photons.clamp(12, 1e8) * (-beam).exp().clamp(min=1e-8),
        read_noise=draw.uniform(0, 3),
        white_noise=None,
    )


def _flawed(draw: Draw, scene: SceneBatch) -> Tensor:
    """With fringes, dust, blotches, stripes, an uneven background and dead pixels."""
    image, depth, shape = scene.image, scene.depth, (scene.image.shape[1], scene.image.shape[2])
    fringes = artefacts.fringes(draw.count, shape, draw.device)
    fringes = fringes * torch.where(draw.chance(0.3), scene.envelope, 1)
    blotches = draw.ripples(image, scene.width * draw.log_uniform(0.4, 2.5))
    stripes = torch.where(draw.chance(0.5), draw.normal(shape[0], 1), draw.normal(1, shape[1]))
    halo = functional.avg_pool2d(scene.envelope, 8)[:, None]
    for _ in range(3):
        halo = functional.avg_pool2d(halo, 5, 1, 2)
    for share, least, most, flaw in (
        (0.6, 0.025, 0.35, depth * fringes),
        (0.4, 0.06, 0.8, depth * artefacts.dust(draw.count, shape, draw.device)),
        (0.35, 0.025, 0.25, depth * blotches),
        (0.12, 0.02, 0.2, depth * stripes),
        (0.55, 0.005, 0.15, draw.swell(image, 3)),
        (0.2, 0.03, 0.5, functional.interpolate(halo, shape, mode="bicubic")[:, 0]),
    ):
        image = image + draw.chance(share) * draw.log_uniform(least, most) * flaw
    dead = draw.chance(0.2) * draw.log_uniform(1e-4, 6e-3)
    stuck = torch.where(draw.chance(0.7), 0, draw.uniform(-0.5, 1.8))
    return torch.where(artefacts.dead_pixels(draw.count, shape, dead, draw.device), stuck, image)


def _stored(draw: Draw, image: Tensor) -> Tensor:
    """Clipped, with a gamma, smoothed, compressed, in few grey levels, or on an offset."""
    unknown = image.isnan()
    # A lab's script either keeps what it cannot compute as NaN, or puts a number there.
    image = torch.where(unknown, draw.chance(0.5) * draw.uniform(1, 4), image)
    unknown = unknown & draw.chance(0.6)
    printed = draw.chance(0.14)
    black = draw.chance(0.3) * draw.uniform(0, 0.12)
    image = torch.where(printed | draw.chance(0.15), (image - black).clamp(min=0), image)
    image = torch.where(printed, image.clamp(min=0) ** draw.log_uniform(0.55, 1.8), image)
    top = torch.where(draw.chance(0.1), draw.uniform(0.65, 1.2), 99)
    unknown |= (image > top) & draw.chance(0.3)
    image = torch.minimum(image, top)
    axis = torch.arange(image.shape[-1], device=draw.device)
    smoothing = 0.05 + draw.chance(0.16) * draw.uniform(0.3, 1)
    bell = functional.normalize((-0.5 * ((axis - axis[:, None]) / smoothing) ** 2).exp(), 1, 2)
    image = bell @ image @ bell.mT
    lossy = draw.chance(0.04) | printed & draw.chance(0.6)
    image = torch.where(lossy, _compressed(image, draw.log_uniform(0.01, 0.1)), image)
    levels = draw.log_uniform(30, 400)
    image = torch.where(printed | draw.chance(0.15), (image * levels).round() / levels, image)
    image = image + draw.chance(0.35) * draw.uniform(-0.3, 1.7)
    return image.masked_fill(unknown, math.nan)


def _compressed(image: Tensor, step: Tensor) -> Tensor:
    """As in a JPEG file: the cosine series of each 8 × 8 block, rounded."""
    index = torch.arange(image.shape[-1], device=image.device)
    order = index % 8
    cosines = (math.pi / 8 * order[:, None] * (order + 0.5)).cos() * (
        index // 8 == index[:, None] // 8
    )
    cosines = functional.normalize(cosines, dim=1)
    step = step * (1 + (order + order[:, None]) / 3)
    return cosines.T @ ((cosines @ image @ cosines.T / step).round() * step) @ cosines


def _masked(draw: Draw, image: Tensor, envelope: Tensor) -> Tensor:
    """Without a patch, single pixels, all but the cloud, or the last rows, as in a padded frame."""
    axis = torch.arange(image.shape[-1], device=draw.device).flip(0)
    hidden = draw.chance(0.08) & (draw.swell(image, 7) > draw.uniform(0, 1.8))
    hidden |= torch.rand_like(image) < draw.chance(0.08) * draw.log_uniform(2e-4, 0.05)
    level = draw.chance(0.06) * draw.log_uniform(0.002, 0.7)
    hidden |= envelope < level * envelope.amax((1, 2), keepdim=True)
    padded = draw.chance(0.5)
    hidden |= (axis < padded * draw.uniform(0, 15)) | (axis[:, None] < padded * draw.uniform(0, 15))
    return image.masked_fill(hidden, math.nan)
