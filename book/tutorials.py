"""Runs the code of each tutorial as one program, and checks that it prints what the page shows.

Digits, and a line of a report, may differ between processors, so the pages' own assertions check the conclusions.

Usage: tutorials.py [--update] [PAGE..]. With --update, it rewrites the output and the pictures.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PAGES = Path(__file__).resolve().parent / "src/tutorials"
BLOCK = re.compile(r"```rust\n(.*?)```\n(?:\n```text\n(.*?)```\n)?", re.DOTALL)
BREAK = "(end of a block)\n"


def find_library() -> Path:
    """Builds the library as the tests do, so that nothing is built twice."""
    command = ["cargo", "test", "--workspace", "--test", "tables", "--no-run"]
    output = subprocess.run([*command, "--message-format", "json"], check=True, stdout=subprocess.PIPE)
    built = [json.loads(line) for line in output.stdout.splitlines()]
    return next(Path(own["filenames"][0]) for own in built if own.get("target", {}).get("name") == "sumout")


def run(page: Path, library: Path, folder: Path) -> list[str]:
    """What each block of `page` prints when it is run in `folder`, beside the data."""
    blocks = [re.sub(r"(?m)^# ", "", code) for code, _ in BLOCK.findall(page.read_text())]
    body = "".join(f"{code}print!({json.dumps(BREAK)});\n" for code in blocks)
    (folder / "main.rs").write_text(f"fn main() -> sumout::Result<()> {{\n{body}Ok(())\n}}\n")
    for data in PAGES.glob("*.csv"):
        shutil.copy(data, folder)
    command = ["rustc", "--edition", "2024", "-D", "warnings", "--extern", f"sumout={library}"]
    subprocess.run([*command, "-L", library.parent, "main.rs"], cwd=folder, check=True)
    return subprocess.run(["./main"], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout.split(BREAK)


def is_like(shown: str, printed: str) -> bool:
    """Whether the two have nearly the same words."""
    ours, theirs = ({*re.findall(r"[A-Za-z_]{2,}", text)} for text in (shown, printed))
    return len(ours ^ theirs) <= len(ours | theirs) / 4


def main() -> None:
    names = [name for name in sys.argv[1:] if name != "--update"]
    library = find_library()
    for page in [PAGES / f"{name}.md" for name in names] or sorted(PAGES.glob("*.md")):
        text = page.read_text()
        with tempfile.TemporaryDirectory() as folder:
            outputs = run(page, library, Path(folder))
            pictures = [Path(folder) / name for name in re.findall(r"\]\((\S+\.svg)\)", text)]
            assert pictures and all(picture.exists() for picture in pictures), page
            if "--update" in sys.argv:
                for picture in pictures:
                    shutil.copy(picture, PAGES)
                page.write_text(with_outputs(text, outputs))
                continue
        for (_, shown), printed in zip(BLOCK.findall(text), outputs, strict=False):
            assert is_like(shown, printed), f"{page} shows\n{shown}but prints\n{printed}"
        print(f"{page.name} prints what it shows", flush=True)


def with_outputs(text: str, outputs: list[str]) -> str:
    rest = iter(outputs)

    def block(found: re.Match[str]) -> str:
        output = next(rest)
        return f"```rust\n{found[1]}```\n" + (f"\n```text\n{output.rstrip()}\n```\n" if output else "")

    return BLOCK.sub(block, text)


main()
