"""Deciding whether two expressions are equal on a domain."""

from quenched.verification import recording
from quenched.verification.deciding import CLAIM, Claim, decide
from quenched.verification.domain import Constraints, DomainLike
from quenched.verification.sides import SideLike
from quenched.verification.verdict import Verdict

__all__ = ["Verdict", "verify"]


def verify(
    lhs: SideLike,
    rhs: SideLike,
    domain: DomainLike | None = None,
    *,
    where: Constraints | None = None,
    time_limit: float = 60,
    points: int | None = None,
    seed: int = 0,
    id: str | None = None,
) -> Verdict:
    """Decide whether lhs = rhs everywhere on the domain. The verdict is true only when proved or checked.

    A side is a string, a SymPy expression, a replica object, a function computed in mpmath, or a list, dict or matrix
    of those. `domain` maps a name to an interval `(low, high)` or a discrete set `{-1, 1}`; other symbols range over
    the real numbers. `where` holds constraints such as `"a < b"`. The call returns within `time_limit` seconds.
    `points` caps the number of points tested, and `id` names the claim in the table of `quenched verify`.
    With an order term such as `O(x**3)` on either side, the claim is that the difference is of that order.

    >>> verify("sqrt(x**2)", "x", {"x": (-1, 1)}).status
    'refuted'
    """
    claim = Claim(lhs, rhs, domain, where, points=points, seed=seed, time_limit=time_limit, proof_seconds=3)
    verdict = decide(claim)[CLAIM]
    if (recorder := recording.current()) is not None:
        texts = all(isinstance(side, str) for side in (lhs, rhs))
        recorder.add_verdict(verdict, id, f"{lhs} = {rhs}" if texts else "")
    return verdict
