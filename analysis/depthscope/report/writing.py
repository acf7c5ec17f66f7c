"""Writes the figures and report.html, which needs no other file."""

import io
import uuid
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from depthscope.executable import PathLike
from depthscope.figures.style import style
from depthscope.loading.study import Study
from depthscope.report.choice import choose
from depthscope.report.page import Picture, page

DPI = 150
PIXELS_PER_INCH = 112  # at which the page shows a figure
NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def write_report(
    study: Study,
    out: PathLike,
    formats: Sequence[str] = ("png",),
    figures: Sequence[str] | None = None,
) -> Path:
    """Writes each figure in each format, and the report, whose path it returns.

    `figures` names the figures to draw, or is `["all"]`. By default there are up to ten.
    """
    parts = study.worded()
    findings = [finding for part in parts for finding in part.get("findings", ())]
    chosen = choose(study, [name for finding in findings for name in finding["figures"]], figures)
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    pictures = {}
    with style():
        while chosen:
            sheet = chosen.pop(0)  # so that one figure is held at a time
            png = _small_png(sheet.figure)
            for suffix in formats:
                content = png if suffix == "png" else _rendered(sheet.figure, suffix)
                _write_whole(folder / f"{sheet.name}.{suffix}", content)
            pictures[sheet.name] = Picture(
                sheet.caption, png, round(sheet.figure.get_figwidth() * PIXELS_PER_INCH)
            )
    report = folder / "report.html"
    _write_whole(report, "\n".join(page(study, parts, pictures)).encode(errors="replace"))
    return report


def _write_whole(path: Path, content: bytes) -> None:
    """If it fails, as on a full disk, the earlier file stays, and the error names it."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def _rendered(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=suffix, dpi=DPI, metadata=NO_DATE.get(suffix))
    return content.getvalue()


def _small_png(figure: Figure) -> bytes:
    """With a palette of 256 colours, which takes a third of the room."""
    plain, small = io.BytesIO(), io.BytesIO()
    figure.savefig(plain, format="png", dpi=DPI, pil_kwargs={"compress_level": 0})
    image = Image.open(plain).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE).save(small, "png", dpi=(DPI, DPI))
    return small.getvalue()
