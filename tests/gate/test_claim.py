"""What a claim's standing follows from."""

import pytest

from arbor.gate.claim import Claim
from arbor.tree import Verdict

CLEAR = Verdict(merge=True, reason="", interval=(1, 3))
UNMEASURED = Verdict(merge=True, reason="")
REFUSED = Verdict(merge=False, reason="", interval=(1, 3))
WON_ELSEWHERE = CLEAR.model_copy(update={"objective": "latency"})


@pytest.mark.parametrize(
    ("facts", "standing"),
    [
        ({"verdicts": [CLEAR, CLEAR]}, "proven"),
        ({"verdicts": [CLEAR, UNMEASURED]}, "unproven"),
        ({"verdicts": [CLEAR, UNMEASURED], "is_exact": True}, "proven"),
        ({"verdicts": [REFUSED], "is_exact": True}, "unproven"),
        ({"verdicts": []}, "unproven"),
        ({"gain": -1}, "worse"),
        ({"gain": -1, "verdicts": [WON_ELSEWHERE]}, "proven"),
        ({"gain": 0}, "unconfirmed"),
        ({"interval": (-1, 5), "is_confirmation": True}, "unconfirmed"),
        ({"interval": (-1, 5)}, "proven"),
    ],
)
def test_a_claims_standing_follows_from_its_verdicts_and_its_gain(facts, standing):
    usual = {"split": "test", "metric": "score", "direction": "maximize", "runs": (2, 2)}
    usual |= {"before": 0, "after": 2, "gain": 2, "interval": (1, 3)}
    claim = Claim(**usual | {"verdicts": [CLEAR], "is_exact": False} | facts)
    assert (claim.standing, claim.is_proven) == (standing, standing == "proven")
