"""Where `depthscope plot` continues, once it has checked its command line."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

from depthscope.executable import DepthscopeError
from depthscope.loading.study import load
from depthscope.report.writing import write_report


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="depthscope plot")
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--out", required=True)
    parser.add_argument("--format", action="append")
    parser.add_argument("--figure", action="append")
    parser.add_argument("--baseline")
    parser.add_argument("--against")
    arguments = parser.parse_args(argv)
    try:
        with warnings.catch_warnings(record=True) as caught:
            study = load(*arguments.paths, baseline=arguments.baseline, against=arguments.against)
            formats = arguments.format or ["png"]
            report = write_report(study, arguments.out, formats, arguments.figure)
        # Such as a glyph that the font lacks, of which matplotlib warns at every figure.
        messages = [*(str(warning.message) for warning in caught), *study.unreadable]
        for message in dict.fromkeys(messages):
            print(f"depthscope: {message}", file=sys.stderr)
        sys.stdout.buffer.write(os.fsencode(report) + b"\n")
    except (DepthscopeError, OSError) as error:
        print(f"depthscope: {error}", file=sys.stderr)
        return error.exit_code if isinstance(error, DepthscopeError) else 1
    except KeyboardInterrupt:
        return 130
    return 1 if study.unreadable else 0
