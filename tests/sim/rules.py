"""Takes each rule of the protocol out of a copy of the source, and checks that its test fails."""

import shutil
import subprocess
import sys
from pathlib import Path

from removals import box, rank

ROOT = Path(__file__).resolve().parents[2]

# The program, the start of the test's name, and the edits (file, old, new) that remove the rule.
REMOVALS = box.REMOVALS + rank.REMOVALS


def edited(edits):
    """The new text of each file."""
    texts = {}
    for file, old, new in edits:
        text = texts.get(file) or (ROOT / file).read_text()
        if text.count(old) != 1:
            sys.exit(
                f"{file} has {text.count(old)} of {old!r}: bring tests/sim/removals up to date"
            )
        texts[file] = text.replace(old, new)
    return texts


def passes(copy, program, name):
    subprocess.run(
        ["cmake", "--build", copy / "build", "--target", program],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    command = [copy / "build/bin" / program, f"--test-case=rule: {name}*"]
    return subprocess.run(command, check=False, capture_output=True).returncode == 0


def remove_each(copy):
    listed = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    )
    for file in listed.splitlines():
        (copy / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, copy / file)
    options = ["-DSUMBOX_TESTS=ON", "-DSUMBOX_DPDK=OFF", "-DSUMBOX_CUDA=OFF", "--log-level=NOTICE"]
    subprocess.run(["cmake", "-S", copy, "-B", copy / "build", *options], check=True)
    if not all(passes(copy, program, "") for program in {each[0] for each in REMOVALS}):
        sys.exit("the tests fail with every rule in place")

    unnoticed = 0
    for program, name, edits in REMOVALS:
        texts = edited(edits)
        for file, text in texts.items():
            (copy / file).write_text(text)
        went_unnoticed = passes(copy, program, name)
        unnoticed += went_unnoticed
        print(
            "UNNOTICED" if went_unnoticed else "noticed  ", f"{name}...: {edits[0][1]}", flush=True
        )
        for file in texts:
            shutil.copy(ROOT / file, copy / file)
    print(f"removals: {len(REMOVALS) - unnoticed} passed, {unnoticed} failed")
    return unnoticed


if __name__ == "__main__":
    for removal in REMOVALS:
        edited(removal[2])
    # Without a folder to work in, it only checks that every edit still applies.
    sys.exit(remove_each(Path(sys.argv[1])) if len(sys.argv) > 1 else 0)
