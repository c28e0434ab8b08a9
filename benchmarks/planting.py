"""How often lungs are found and lesions planted in a folder of frontal radiographs, and how they look.

python benchmarks/planting.py FOLDER SHEET.png [--projections indiana_projections.csv]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cofe.processing.files.tables import read_table
from cofe.processing.radiographs import Radiograph, find_radiographs, read_radiograph
from cofe.processing.study import Study
from cofe.processing.twins.lungs import LUNG_SIDES, find_lungs, resized
from cofe.processing.twins.planting import PAINTERS
from cofe.processing.twins.twin import Planter, Twin

COLUMNS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sheet", type=Path, help="the contact sheet to write; it shows the folder's radiographs")
    parser.add_argument("--projections", type=Path, help="IU X-Ray's table of views, to leave out the laterals")
    parser.add_argument("--limit", type=int, default=400, help="images, drawn at random")
    parser.add_argument("--size", type=int, default=224)
    args = parser.parse_args()
    if args.sheet.exists():
        parser.error(f"{args.sheet} exists. Choose another name.")

    paths = find_radiographs(args.folder)
    if args.projections:
        rows = read_table(args.projections).rows
        frontal = {row["filename"] for row in rows if row["projection"] == "Frontal"}
        paths = [path for path in paths if path.name in frontal]
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(paths))[: args.limit]
    images = [resized(read_radiograph(paths[index]).pixels, (args.size, args.size)).clip(0, 1) for index in chosen]
    usable = [pixels for pixels in images if find_lungs(pixels)]
    print(f"lungs found in {len(usable)} of {len(images)} images ({len(usable) / len(images):.1%})")

    sheet = Image.new("RGB", (COLUMNS * args.size, len(PAINTERS) * args.size))
    for row, finding in enumerate(PAINTERS):
        hosts, start = usable[row :: len(PAINTERS)], time.process_time()
        planters = (Planter(Study((Radiograph(pixels),))) for pixels in hosts)
        drawn = (
            each.plant(finding, PAINTERS[finding], LUNG_SIDES[at % 2], None, at) for at, each in enumerate(planters)
        )
        planted = list(filter(None, drawn))
        milliseconds = 1000 * (time.process_time() - start) / max(len(hosts), 1)
        print(f"{finding}: planted on {len(planted)} of {len(hosts)}, {milliseconds:.1f} ms of CPU each")
        for column, twin in enumerate(planted[:COLUMNS]):
            sheet.paste(tile(twin), (column * args.size, row * args.size))
    sheet.save(args.sheet)


def tile(twin: Twin) -> Image.Image:
    """Only the box's corners are marked: an outline would hide a seam."""
    image = Image.fromarray((twin.study.frontal().pixels * 255).round().astype(np.uint8)).convert("RGB")
    draw = ImageDraw.Draw(image)
    draw.text((2, 2), f"{twin.finding}, {twin.side} {twin.zone or ''}", fill="yellow")
    for x in twin.boxes[0][::2]:
        for y in twin.boxes[0][1::2]:
            draw.circle((x * image.width, y * image.height), 1, fill="yellow")
    return image


if __name__ == "__main__":
    main()
