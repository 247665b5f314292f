"""Runs every command that the README, the manual and `--help` show.

    python3 crates/unkern/tests/manual.py [--debug]

A page's commands run in order, in a folder of their own with a copy of `examples`. Those of `cargo` run in the
checkout, and with `--debug` they make unoptimised builds in place of release builds. In an `sh` block each must
succeed. In a `console` block each must print what follows it, where `...` stands for any text. Links between pages
are checked too.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
IS_DEBUG = "--debug" in sys.argv
TOOL = TARGET / ("debug" if IS_DEBUG else "release") / "unkern"
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
UNOPTIMISED = {"cargo run --release": "cargo run", "cargo install": "cargo install --debug", "dist": "dist --debug"}


def setUpModule():
    subprocess.run(["cargo", "build", "--quiet", *["--release"] * (not IS_DEBUG)], cwd=ROOT, check=True)


def commands(page):
    """Each with its output, or None if that is not shown."""
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.replace("\\\n", "")):
        if language == "sh":
            yield from ((line, None) for line in block.splitlines() if line and not line.startswith("#"))
        elif language == "console":
            yield from re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block)


def anchors(page):
    return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in re.findall(r"(?m)^#+ (.*)", page)}


class Manual(unittest.TestCase):
    def run_all(self, name, shown):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "target").symlink_to(TARGET)
        (folder / ".local/bin").mkdir(parents=True)
        (folder / ".local/bin/clang").symlink_to(shutil.which("clang-19"))
        # What a page installs comes first on the path, so that is what it goes on to use.
        path = os.pathsep.join([str(folder / ".local/bin"), str(TOOL.parent), os.environ["PATH"]])
        for command, expected in shown:
            # That one is running this test.
            if command.startswith("scripts/test"):
                continue
            inside = command.startswith("cargo ")
            for words, quicker in UNOPTIMISED.items() if inside and IS_DEBUG else []:
                command = command.replace(words, quicker)
            own = {"CARGO_INSTALL_ROOT": str(folder / ".local")} if inside else {"HOME": str(folder)}
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", command],
                cwd=ROOT if inside else folder,
                env={**os.environ, "PATH": path, **own},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
            with self.subTest(page=name, command=command):
                if expected is None:
                    self.assertEqual(done.returncode, 0, done.stdout[-2000:])
                elif not re.fullmatch(".*".join(map(re.escape, expected.split("..."))), done.stdout, re.DOTALL):
                    self.assertEqual(done.stdout, expected)
        return len(shown)

    def test_the_pages_commands(self):
        count = sum(self.run_all(page.name, list(commands(page.read_text()))) for page in PAGES)
        print(f"{count} commands in {len(PAGES)} pages", file=sys.stderr)
        self.assertGreater(count, 40)

    def test_each_help_has_an_example(self):
        def help_of(*command):
            return subprocess.run([TOOL, *command, "--help"], capture_output=True, text=True, check=True).stdout

        names = re.findall(r"(?m)^  ([a-z]+)  ", help_of())
        self.assertIn("report", names)
        for command in [[], *([name] for name in names if name != "help")]:
            examples = re.search(r"(?m)^Examples?:\n((?:  .*\n)+)", help_of(*command))
            self.assertTrue(examples, command)
            # A command that looks for bugs exits with 4 when it has found one.
            shown = [(f"{line.strip()} || (($? == 4))", None) for line in examples[1].splitlines()]
            self.run_all(f"{command} --help", shown)

    def test_no_command_stands_where_it_is_not_run(self):
        for page in PAGES:
            unmarked = re.sub(r"(?ms)^```(sh|console)\n.*?^```", "", page.read_text())
            stray = re.findall(r"(?m)^(?: {4}|\$ )(?:unkern|cargo|clang\S*|scoreboard\S*) .*", unmarked)
            self.assertEqual(stray, [], page)

    def test_links_lead_somewhere(self):
        for page in [*PAGES, ROOT / "ARCHITECTURE.md", ROOT / "CONTRIBUTING.md"]:
            prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target.read_text()))


if __name__ == "__main__":
    unittest.main(argv=[word for word in sys.argv if word != "--debug"])
