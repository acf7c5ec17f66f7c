"""How often each diagnosis and each piece of advice was right, from a row for each setting."""

import pandas as pd

FOLLOWED = {"--scheme": "change the scheme", "--precision": "keep float32 weights"}
FOLLOWED |= {"--lr": "change the learning rate", "--loss-scale": "adapt the loss scale"}


def diagnosis_scores(settings: pd.DataFrame) -> dict[str, tuple[int, int]]:
    """For each claim, the settings in which it holds and those that it is made of."""
    dead, slow, unstable = (
        settings[settings["diagnosis"] == word] for word in ("dead", "slow", "unstable")
    )
    open_cases = settings[settings["verdict"] != "trained"]
    trained_long = slow["long_verdict"] == "trained"
    claims = {
        # A run that collapsed had trained first.
        "dead runs never train": ~dead["long_verdict"].isin(["trained", "collapsed"]),
        "slow runs train in the steps stated": trained_long | (slow["advice_works"] == 1),
        "slow runs train in ten times the steps": trained_long,
        "untrained runs are undecided": open_cases["diagnosis"] == "undecided",
        "unstable runs turn out well": unstable["long_does_well"] == 1,
        "unstable runs get below the plateau": unstable["long_verdict"] == "trained",
        "healthy runs stay healthy": settings["long_diagnosis"][settings["diagnosis"] == "healthy"]
        == "healthy",
    }
    return {claim: (int(holds.sum()), len(holds)) for claim, holds in claims.items()}


def advice_scores(settings: pd.DataFrame) -> dict[str, tuple[int, int]]:
    """A piece of advice goes by the first flag that it changes."""
    followed = settings[settings["advice_works"].notna() & (settings["diagnosis"] != "slow")]
    kinds = followed["advice"].str.split().str[0].map(FOLLOWED)
    is_raised = followed["rule"].isin(["rate_too_low"])
    kinds = kinds.where(kinds != FOLLOWED["--lr"], is_raised.map({True: "raise", False: "lower"}))
    kinds = kinds.replace({way: f"{way} the learning rate" for way in ("raise", "lower")})
    return {
        f"advice: {kind}": (int(part.sum()), len(part))
        for kind, part in followed["advice_works"].groupby(kinds)
    }


def table(settings: pd.DataFrame) -> pd.DataFrame:
    """Encoders have rows of their own, and are among `all` too. The 16-bit part tests advice."""
    held_out = settings[settings["part"] == "held-out"]
    encoders = held_out[held_out["arch"] == "encoder"]
    parts = {
        "all": diagnosis_scores(held_out) | advice_scores(held_out),
        "encoders": diagnosis_scores(encoders) | advice_scores(encoders),
        "16-bit": advice_scores(settings[settings["part"] == "16-bit"]),
    }
    rows = [
        {"runs": name, "claim": claim, "holds": holds, "of": cases}
        for name, part in parts.items()
        for claim, (holds, cases) in part.items()
    ]
    return pd.DataFrame(rows).assign(share=lambda t: (t["holds"] / t["of"]).round(3))
