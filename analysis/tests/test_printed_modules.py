"""`schemes --torch` as far as it can be checked without PyTorch.

tests/reference/check_modules.py runs the modules against replayed runs.
"""

import ast
import builtins
import re
import symtable
from pathlib import Path

OWN_SCHEMES = Path(__file__).resolve().parents[2] / "tests" / "reference" / "own_schemes.toml"


def printed(command, *arguments):
    done = command("schemes", *arguments, "--torch")
    assert done.returncode == 0, done.stderr
    return done.stdout


def global_names(table):
    names = {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return names.union(*map(global_names, table.get_children()))


def test_every_module_defines_what_it_uses_and_nothing_else(command):
    names = re.findall(r"^([a-z][\w-]*) ", command("schemes", OWN_SCHEMES).stdout, re.MULTILINE)
    assert {"mhc", "deepnorm", "awkward-names"} <= set(names)
    for name in names:
        source = printed(command, name, OWN_SCHEMES)
        table = symtable.symtable(source, name, "exec")
        defined = {s.get_name() for s in table.get_symbols() if s.is_local()}
        assert global_names(table) - set(vars(builtins)) == defined - {"Stack"}, name
        place = re.search(r"class Place:.*?\n\n\n", source, re.DOTALL).group()
        has = set(re.findall(r"^    (?:def )?(\w+)[:(]", place, re.MULTILINE))
        assert set(re.findall(r"\bp\.(\w+)", source)) <= has, name


def test_prose_stays_out_of_the_code(command, tmp_path):
    quiet = tmp_path / "quiet.toml"
    quiet.write_text(re.sub(r"^description = .*", "", OWN_SCHEMES.read_text(), flags=re.MULTILINE))
    with_prose, without = (printed(command, "awkward-names", f) for f in (OWN_SCHEMES, quiet))
    assert "raise SystemExit" in with_prose
    assert ast.dump(ast.parse(with_prose)) == ast.dump(ast.parse(without))


def test_flags_reach_the_module(command):
    source = printed(command, "mhc", "--set", "n=8", "--norm", "rms", "--eps", "1e-6")
    for line in ("n: float = 8", "norm: type = nn.RMSNorm", "eps: float = 1e-06"):
        assert line in source
    assert "nn.RMSNorm" in printed(command, "keel")


def test_bad_requests_are_refused(command):
    for arguments, cause in [
        (["--torch"], "needs the NAME"),
        (["mhc", "--torch", "--set", "m=2"], "no constant 'm'"),
        (["mhc", "--torch", "--set", "n=2,4"], "one value"),
        (["mhc", "--torch", "--set", "n=2.5"], "a whole number"),
        (["mhc", "--norm", "rms"], "needs --torch"),
        (["mine", "--torch"], "unknown scheme"),
    ]:
        done = command("schemes", *arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr


def test_a_local_value_hides_none_of_the_modules_own_names(command, tmp_path):
    def module_with(name):
        (tmp_path / "own.toml").write_text(
            f'[define.own]\nupdate = "{name} = 1/N; x + {name}*f(norm(x))"\n'
            f'let.c = 2\ninner_norm = "c"\ngain.v = "c"\n'
        )
        return symtable.symtable(printed(command, "own", tmp_path / "own.toml"), name, "exec")

    def local_names(table):
        own = table.get_locals() if isinstance(table, symtable.Function) else ()
        return set(own).union(*map(local_names, table.get_children()))

    for name in global_names(module_with("mine")):
        table = module_with(name)
        assert name in global_names(table) and name not in local_names(table), name
