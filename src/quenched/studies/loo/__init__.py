"""Leave-one-out predictions from one fit, by the cavity formulas (J56, J57, B.16, B.17)."""

from quenched.studies.loo.result import LeaveOneOut
from quenched.studies.loo.run import leave_one_out

__all__ = ["LeaveOneOut", "leave_one_out"]
