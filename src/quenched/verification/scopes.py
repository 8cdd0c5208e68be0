"""How much a claim's evidence covers. The author states what was left free, and the verdict caps it."""

from quenched.errors import InputError
from quenched.verification.domain import Domain
from quenched.verification.verdict import PROVED, Verdict

GENERAL, INSTANCE, NUMERIC = SCOPES = ("general", "instance", "numeric")


def check_scope(id: str, scope: object, measured: bool) -> None:
    """Refuse a scope that the claim cannot have, whatever its verdict. `measured` claims have no proof."""
    if scope is not None and scope not in SCOPES:
        raise InputError(f'scope= is "general", "instance" or "numeric", not {scope!r}.')
    if measured and scope in (GENERAL, INSTANCE):
        raise InputError(f'The claim {id} compares numbers within a band, so its scope is "numeric", not "{scope}".')


def require_free(domain: Domain) -> None:
    """A proof takes listed values one by one, and so says nothing of any other."""
    for symbol, axis in domain.axes.items():
        if axis.choices and set(axis.choices) not in ({-1, 1}, {0, 1}):
            raise InputError(
                f"A general claim must leave {symbol} free, but the domain lists its values. Only a sign, {{-1, 1}}, or "
                'a bit, {0, 1}, may be listed. Widen the domain, or use scope="instance".'
            )


def earned(verdict: Verdict, stated: str | None = None) -> str:
    """Only a proof is more than numeric, and only its author can say that it left everything free."""
    return NUMERIC if verdict._status != PROVED else stated or INSTANCE
