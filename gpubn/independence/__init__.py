"""PC step by step: `skeleton`, `skeleton_to_pdag` and `pdag_to_dag`. Any test of independence can stand in for data."""

from gpubn.graph import pdag_to_dag
from gpubn.independence.separating import SeparatingSets
from gpubn.independence.statements import Statements
from gpubn.independence.steps import d_separation, pc, skeleton, skeleton_to_pdag

__all__ = ["SeparatingSets", "Statements", "d_separation", "pc", "pdag_to_dag", "skeleton", "skeleton_to_pdag"]
