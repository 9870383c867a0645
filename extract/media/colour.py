"""A decoded frame's colours, as a player shows them."""

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, ColorTrc, VideoReformatter
from PIL import Image

from reelseek.core.arrays import Array
from reelseek.extract.media.tone_mapping import ictcp_to_sdr, to_sdr

_HDR_CURVES = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
# Matrices by their numbers in ITU-T H.273.
_CONVERTED_BY_FFMPEG = (1, 4, 5, 6, 7, 9)
_YCGCO, _BT2020_CONSTANT_LUMINANCE, _ICTCP = 8, 10, 14
_YCGCO_TO_RGB = np.array([[1, -1, 1], [1, 1, 0], [1, -1, -1]], np.float32)
_TOO_LIGHT_FOR_WHITE = 225


def to_rgb(frame: VideoFrame, scaler: VideoReformatter, width: int, height: int) -> Array:
    """Scale and convert to ``(height, width, 3) uint8``, in one pass where FFmpeg can."""
    method = "AREA" if height < frame.height else None

    def converted(layout: str) -> Array:
        matrix = _matrix_to_assume(frame)
        return scaler.reformat(frame, width, height, layout, matrix, matrix, method, threads=1).to_ndarray()

    hlg = frame.color_trc == ColorTrc.ARIB_STD_B67
    if frame.colorspace == _ICTCP and frame.color_trc in _HDR_CURVES:
        return ictcp_to_sdr(_signals(converted("yuv444p16le"), frame), hlg=hlg)
    if frame.colorspace == _YCGCO:
        rgb = _signals(converted("yuv444p16le"), frame) @ _YCGCO_TO_RGB.T
        return (rgb.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    if frame.color_trc in _HDR_CURVES:
        return to_sdr(converted("rgb48le"), hlg=hlg)
    if frame.format.has_palette or any(component.is_alpha for component in frame.format.components):
        return np.asarray(on_background(Image.fromarray(converted("rgba"))))
    return converted("rgb24")


def _matrix_to_assume(frame: VideoFrame) -> Colorspace | None:
    """Where the tag is missing or FFmpeg lacks its matrix, players take BT.709 for HD and BT.601 below."""
    if frame.colorspace in _CONVERTED_BY_FFMPEG or frame.format.is_rgb:
        return None
    if frame.colorspace == _BT2020_CONSTANT_LUMINANCE or frame.color_trc in _HDR_CURVES:
        return Colorspace.BT2020
    is_hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
    return Colorspace.ITU709 if is_hd else Colorspace.ITU601


def _signals(planes: Array, frame: VideoFrame) -> Array:
    """16-bit codes to ``(height, width, 3)`` brightness from 0 to 1 and two colour differences around 0."""
    if frame.color_range == ColorRange.JPEG:
        return (planes - np.array([0, 32768, 32768], np.float32)) / 65535
    return (planes / np.float32(256) - np.array([16, 128, 128], np.float32)) / np.array([219, 224, 224], np.float32)


def on_background(image: Image.Image) -> Image.Image:
    """RGB, with what is transparent white as on a page, or black if the artwork is itself white."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    if alpha.getextrema() == (255, 255):
        return image.convert("RGB")
    opacity = np.asarray(alpha, np.float32)
    lightness = (np.asarray(image.convert("L")) * opacity).sum() / max(opacity.sum(), 1)
    background = Image.new("RGB", image.size, "black" if lightness > _TOO_LIGHT_FOR_WHITE else "white")
    background.paste(image, mask=alpha)
    return background
