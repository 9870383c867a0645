"""HDR to SDR. Shown as it is, HDR footage looks grey and washed out to an encoder trained on photographs."""

from functools import cache

import numpy as np

from reelseek.core.arrays import Array

_REFERENCE_WHITE_NITS = 203
_HLG_PEAK_NITS = 1000
_KNEE = 0.6
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_BT2020_TO_CONES = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]], np.float32) / 4096
_CONES_TO_ICTCP = {
    "pq": np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]], np.float32) / 4096,
    "hlg": np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]], np.float32) / 4096,
}


@cache
def _light_of_code(hlg: bool) -> Array:
    """BT.2100's curves: scene light from 0 to 1 for HLG, and nits for PQ."""
    code = np.linspace(0, 1, 65536)
    if hlg:
        light = np.where(code <= 0.5, code**2 / 3, (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        power = code ** (1 / 78.84375)
        light = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
    return light.astype(np.float32)


def to_sdr(pixels: Array, *, hlg: bool) -> Array:
    """``(height, width, 3) uint16`` BT.2020 codes, HLG or PQ, to uint8 BT.709."""
    return _mapped(_light_of_code(hlg).take(pixels).reshape(-1, 3).T, hlg).reshape(pixels.shape)


def ictcp_to_sdr(signals: Array, *, hlg: bool) -> Array:
    """``(height, width, 3)`` ICtCp signals, which mix the eye's cone responses after the curve, to uint8 BT.709."""
    cones = np.linalg.inv(_CONES_TO_ICTCP["hlg" if hlg else "pq"]) @ signals.reshape(-1, 3).T
    cone_light = _light_of_code(hlg).take((cones.clip(0, 1) * 65535).astype(np.uint16))
    return _mapped(np.maximum(np.linalg.inv(_BT2020_TO_CONES) @ cone_light, 0), hlg).reshape(signals.shape)


def _mapped(light: Array, hlg: bool) -> Array:
    """``(3, pixels)`` BT.2020 light to ``(pixels, 3)`` uint8."""
    if hlg:
        light = light * (_HLG_PEAK_NITS * (_BT2020_LUMA @ light) ** 0.2)
    light = np.maximum(_BT2020_TO_BT709 / _REFERENCE_WHITE_NITS @ light, 0)
    # Highlights roll off smoothly, all three channels by one factor, so that hues hold.
    brightest = np.maximum(light.max(0), _KNEE)
    excess = brightest - _KNEE
    light *= (_KNEE + excess / (1 + excess / (1 - _KNEE))) / brightest
    return (255 * light ** (1 / 2.4) + 0.5).astype(np.uint8).T
