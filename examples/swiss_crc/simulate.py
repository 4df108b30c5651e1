"""Draw a SIMULATED cohort in the shape of the Swiss CRC study. No patient is real.

python examples/swiss_crc/simulate.py FOLDER [--patients 533] [--side 64] [--seed 0]

The variables roughly follow the marginals in Appendix A of the ε-ICP paper. The causes are planted,
so nothing found here says anything about cancer, or reproduces the paper.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter

# How each cause shortens the logarithm of disease-free survival.
VISIBLE_CAUSE = "share(spots = kind high_grade)"
PLANTED = {VISIBLE_CAUSE: 2.5, "preOP": 1.6, "postOP": 1.4, "pM": 1.9}
KINDS = ("normal", "low_grade", "high_grade")
SPOTS_EACH, LABELLED_EACH = (12, 36), 30
STROMA, CYTOPLASM, LUMEN = (232, 178, 204), (190, 125, 185), (248, 240, 246)
NUCLEUS, LYMPHOCYTE = (92, 52, 140), (45, 28, 100)
CANVAS = 256


def draw_patients(count: int, rng: np.random.Generator) -> pd.DataFrame:
    def level(first: int, *shares: float) -> np.ndarray:
        return first + rng.choice(len(shares), count, p=shares)

    def measured(mean: float, spread: float, low: float, high: float) -> np.ndarray:
        return rng.normal(mean, spread, count).clip(low, high).round(1)

    patients = pd.DataFrame(
        {
            "spots": [f"simulated-{number:04d}" for number in range(count)],
            "immune": level(0, 0.25, 0.5, 0.21, 0.04),
            "gender": level(0, 0.4, 0.6),
            "age": measured(69.38, 12.29, 19.15, 92.12),
            "weight": measured(75.11, 15.48, 35, 139),
            "height": measured(169.82, 8.9, 144, 196),
            "preOP": level(0, 0.86, 0.14),
            "postOP": level(0, 0.74, 0.26),
            "pT": level(1, 0.06, 0.17, 0.54, 0.18, 0.05),
            "pN": level(0, 0.55, 0.11, 0.08, 0.08, 0.08, 0.1),
            "pM": level(0, 0.89, 0.11),
        }
    )
    sizes = rng.integers(*SPOTS_EACH, count)
    patients[list(KINDS)] = rng.multinomial(sizes, rng.dirichlet((1.5, 1.5, 1.5), count))
    causes = patients.assign(**{VISIBLE_CAUSE: patients.high_grade / sizes})
    harm = sum(effect * causes[name] for name, effect in PLANTED.items())
    relapse = np.exp(5.0 - harm + rng.normal(0, 0.45, count))
    follow_up = rng.uniform(30, 161, count)
    return patients.assign(
        dfs_months=np.minimum(relapse, follow_up).clip(0.03).round(2),
        dfs_event=(relapse <= follow_up).astype(int),
    )


def draw_spot(kind: str, immune: int, rng: np.random.Generator) -> Image.Image:
    """Normal tissue has round glands, a low grade warped ones, and a high grade sheets of cells."""
    spot, normal = Image.new("RGB", (CANVAS, CANVAS), STROMA), kind == "normal"
    pen = ImageDraw.Draw(spot)

    def dots(points: np.ndarray, radius: float, colour: tuple[int, int, int]) -> None:
        for x, y in points:
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)

    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    for centre in rng.uniform(30, CANVAS - 30, (12, 2)):
        if kind == "high_grade":
            dots(centre[None], 24, CYTOPLASM)
            dots(rng.normal(centre, 11, (22, 2)), 3.2, NUCLEUS)
            continue
        warp = 0 if normal else 8 * np.sin(rng.integers(2, 4) * angles + rng.uniform(0, 6))
        wall = (np.stack([np.cos(angles), np.sin(angles)]) * (19 + warp)).T
        pen.polygon([tuple(point) for point in centre + wall], CYTOPLASM)
        pen.polygon([tuple(point) for point in centre + (0.65 if normal else 0.35) * wall], LUMEN)
        dots(centre + wall, 1.6 if normal else 2.8, NUCLEUS)
    dots(rng.uniform(0, CANVAS, (10 + 40 * immune, 2)), 1.2, LYMPHOCYTE)

    core = Image.new("L", spot.size)
    ImageDraw.Draw(core).ellipse((4, 4, CANVAS - 4, CANVAS - 4), 255)
    stained = np.asarray(spot.filter(ImageFilter.GaussianBlur(0.6))) * rng.uniform(0.9, 1.05, 3)
    spot = Image.fromarray(stained.clip(0, 255).astype(np.uint8))
    return Image.composite(spot, Image.new("RGB", spot.size, LUMEN), core)


def simulate(folder: Path, patients: int = 533, side: int = 64, seed: int = 0) -> Path:
    """Write the images, the tables and two task files. Return the one with bags."""
    rng = np.random.default_rng(seed)
    rows, images = draw_patients(patients, rng), []

    def save(file: str, kind: str, immune: int) -> None:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        draw_spot(kind, immune, rng).resize((side, side)).save(folder / file, quality=90)

    for row in rows.to_dict("records"):
        for number, kind in enumerate(rng.permutation(np.repeat(KINDS, [row[k] for k in KINDS]))):
            save(file := f"spots/{row['spots']}/{number}.jpg", kind, row["immune"])
            labels = {"grade": 1 + (kind == "high_grade"), "normal": int(kind == "normal")}
            images.append(row | labels | {"patient_id": row["spots"], "image": file})
    for kind in KINDS:
        for number in range(LABELLED_EACH):
            save(f"labelled/{kind}/{number}.jpg", kind, number % 4)
    rows.drop(columns=list(KINDS)).to_csv(folder / "patients.csv", index=False)
    pd.DataFrame(images).drop(columns=["spots", *KINDS[1:]]).to_csv(
        folder / "images.csv", index=False
    )
    for name in ("task.toml", "paper.toml"):
        text = Path(__file__).with_name(name).read_text(encoding="utf-8")
        banner = "# This folder holds SIMULATED patients, with planted causes.\n"
        (folder / name).write_text(banner + text, encoding="utf-8")
    return folder / "task.toml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--patients", type=int, default=533)
    parser.add_argument("--side", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.folder.exists() and any(args.folder.iterdir()):
        parser.error(f"{args.folder} is not empty. Give a new folder.")
    task = simulate(args.folder, args.patients, args.side, args.seed)
    print(f"Planted causes: {', '.join(PLANTED)}. To look for them: houdini run {task} --out RUN")


if __name__ == "__main__":
    main()
