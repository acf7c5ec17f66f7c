"""Runs clang-tidy over many source files at once: tidy.py BUILD_FOLDER FILE...

Nearly all of clang-tidy's time goes on library headers, so files are combined into a few
translation units. Two files that use one name for their private parts go to different units.
Version 22 is used if it is there: it parses those headers without checking them, and is far faster.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy"
MOST_FILES = 40
PRIVATE_PART = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.DOTALL | re.MULTILINE)
# Formatted code declares a name on a line that is not indented.
DECLARED = re.compile(
    r"^(?:(?:struct|class|enum class|using) (\w+)(?!\w|::)"
    r"|(?!namespace)\w[^=(\n]*?[ *&](\w+)(?:[({;]| =))",
    re.MULTILINE,
)


def compile_flags(build: Path) -> list[str]:
    """The include folders and definitions of the whole build, each once."""
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = " ".join(entry["command"] for entry in entries).replace("-isystem ", "-isystem")
    wanted = ("-D", "-I", "-isystem", "-std=", "-fopenmp")
    flags = dict.fromkeys(word for word in shlex.split(commands) if word.startswith(wanted))
    # A system holds omp.h for one version of Clang only, so the others read GCC's.
    gcc_headers = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()
    return [*flags, f"-idirafter{gcc_headers}"]


def private_names(text: str) -> set[str]:
    space = "".join(re.findall(r"^namespace ([\w:]+) \{", text, re.MULTILINE)[:1])
    declared = DECLARED.findall("".join(PRIVATE_PART.findall(text)))
    return {f"{space}::{kind or other}" for kind, other in declared}


def combine(files: list[Path]) -> list[list[Path]]:
    """First fit. A file with an entry point or a macro of its own stays alone."""
    alone = []
    units: list[tuple[bool, list[Path], set[str]]] = []
    for file in files:
        text = file.read_text()
        if re.search(r"^(int main\(|extern \"C\"|#define (HWY|CATCH)_)", text, re.MULTILINE):
            alone.append([file])
            continue
        is_test, names = "TEST_CASE" in text, private_names(text)
        for of_tests, members, taken in units:
            if of_tests == is_test and len(members) < MOST_FILES and not names & taken:
                members.append(file)
                taken |= names
                break
        else:
            units.append((is_test, [file], names))
    return [members for _, members, _ in units] + alone


def findings(files: list[Path], flags: list[str]) -> str:
    """What clang-tidy says, if it objects. Files that do not compile together are split."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{file}"  // NOLINT\n' for file in files)
        unit.flush()
        main = unit.name if len(files) > 1 else str(files[0])
        command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", main, "--"]
        # The kernels are one source for every instruction set, so one set covers them.
        command += [*flags, "-DHWY_COMPILE_ONLY_STATIC"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return ""
    clash = re.search(r".*\[clang-diagnostic-error\]", result.stdout)
    if clash is None or len(files) == 1:
        return result.stdout + result.stderr
    print(f"Splitting a unit, which takes longer, because of {clash[0]}", file=sys.stderr)
    culprits = [file for file in files[1:] if f"{file}:" in clash[0]] or files[len(files) // 2 :]
    others = [file for file in files if file not in culprits]
    return findings(others, flags) + findings(culprits, flags)


def main() -> int:
    flags = compile_flags(Path(sys.argv[1]))
    files = sorted(Path(name).resolve() for name in sys.argv[2:] if name.endswith(".cpp"))
    units = combine(files)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(lambda unit: findings(unit, flags), units))
    print(report or f"{len(files)} files in {len(units)} units are clean")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main())
