"""List the benchmarks, or run some. Results for a commit are kept, and shown again unless --fresh.

python benchmarks                           # list them
python benchmarks score linear -n 10        # one, with its own arguments
python benchmarks --data DIR causes colon   # folders or several, two at a time
"""

import argparse
import ast
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from driver import ONE_THREAD, ROOT

HERE = Path(__file__).parent.resolve()
CACHE = ROOT / ".benchmarks"
# The arguments of those that need public data, for when they are given none.
ON_DATA = {
    "cited_methods": "{}/mnist",
    "colon": "{}/colon/colon_dfs.csv",
    "digit_pairs": "{}/mnist",
    "effects": "coverage small_samples causes references incidence transfer --data {}",
    "feynman": "{}/laws/feynman.csv",
    "lifelong": "{}/mnist",
    "pc": "{}/sachs",
    "shortcuts": "{}/mnist",
    "speed": "--data {}",
    "studies": "{}",
}
WITHOUT_END = {"fuzz"}


class Benchmark(NamedTuple):
    path: Path
    arguments: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def folder(self) -> str:
        return "cited" if self.path.parent == HERE else self.path.parent.name

    @property
    def summary(self) -> str:
        text = ast.get_docstring(ast.parse(self.path.read_text(encoding="utf-8"))) or ""
        return text.splitlines()[0]

    def run(self, **options: object) -> subprocess.CompletedProcess[str]:
        module = ".".join(self.path.relative_to(HERE).with_suffix("").parts)
        paths = os.pathsep.join([str(HERE), str(ROOT)])
        environment = os.environ | ONE_THREAD | {"PYTHONPATH": paths}
        line = [sys.executable, "-m", module, *self.arguments]
        return subprocess.run(line, env=environment, encoding="utf-8", check=False, **options)


def catalogue() -> list[Benchmark]:
    """Every script that can be run."""
    paths = [path for path in sorted(HERE.glob("*/*.py")) if path.parent.name != "cited"]
    scripts = [path for path in paths if '__name__ == "__main__"' in path.read_text("utf-8")]
    return [Benchmark(path) for path in (*scripts, HERE / "cited_methods.py")]


def chosen(words: list[str], data: Path | None) -> list[Benchmark]:
    """What the words name. After one benchmark's name, words that name none are its arguments."""
    known = catalogue()
    names = {word for each in known for word in (each.name, each.folder)} | {"all"}
    first = [each for each in known if each.name == words[0]]
    if first and not names.issuperset(words):
        return [first[0]._replace(arguments=tuple(words[1:]))]
    if unknown := [word for word in words if word not in names]:
        sys.exit(f"There is no benchmark '{unknown[0]}'. To list them: python benchmarks")
    benchmarks = []
    for each in known:
        is_in_group = each.name not in WITHOUT_END and {each.folder, "all"} & {*words}
        if each.name not in words and not is_in_group:
            continue
        if each.name in ON_DATA and data is None:
            sys.exit(f"{each.name} needs public data. Give their folder first, as --data DIR.")
        arguments = (word.format(data) for word in ON_DATA.get(each.name, "").split())
        benchmarks.append(each._replace(arguments=tuple(arguments)))
    return benchmarks


def clean_commit() -> str | None:
    """The commit that is checked out, unless the files differ from it."""
    status, commit = (
        subprocess.run(["git", *line], cwd=ROOT, capture_output=True, text=True, check=False)
        for line in (["status", "--porcelain"], ["rev-parse", "HEAD"])
    )
    return None if status.returncode or status.stdout else commit.stdout.strip()


def passes(benchmark: Benchmark, commit: str | None, fresh: bool) -> bool:
    """Run it or recall it, and print its output."""
    key = hashlib.sha256(repr(benchmark.arguments).encode()).hexdigest()[:12]
    kept = CACHE / str(commit) / f"{benchmark.name}-{key}.json"
    if commit and kept.exists() and not fresh:
        result, origin = json.loads(kept.read_text(encoding="utf-8")), f", kept for {commit[:7]}"
    else:
        done = benchmark.run(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        result, origin = {"status": done.returncode, "output": done.stdout}, ""
        has_crashed = done.returncode not in (0, 1) or "Traceback" in done.stdout
        if commit and commit == clean_commit() and not has_crashed:
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(result), encoding="utf-8")
    verdict = "failed" if result["status"] else "passed"
    print(f"== {benchmark.name}: {verdict}{origin}\n{result['output']}", flush=True)
    return not result["status"]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=os.environ.get("HOUDINI_DATA"))
    parser.add_argument("--fresh", action="store_true", help="Ignore the results that are kept.")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="NAME")
    args = parser.parse_args()
    if not args.words:
        for each in catalogue():
            print(f"{each.folder:11} {each.name:18} {each.summary}")
        return
    benchmarks, commit = chosen(args.words, args.data), clean_commit()
    if benchmarks[0].name in WITHOUT_END:
        sys.exit(benchmarks[0].run().returncode)
    timed = [each for each in benchmarks if each.folder == "timing"]
    with ThreadPoolExecutor(2) as pool:
        others = (each for each in benchmarks if each not in timed)
        verdicts = list(pool.map(lambda each: passes(each, commit, args.fresh), others))
    verdicts += [passes(each, commit, args.fresh) for each in timed]  # alone, or they would be slow
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
