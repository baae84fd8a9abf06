"""The list of studies. Each also has a rule file of its name in `workflow/rules/`."""

from refgames.pragmatic.study import PRAGMATIC
from refgames.recall.study import RECALL
from refgames.temporal.study import TEMPORAL

STUDIES = {study.name: study for study in (TEMPORAL, PRAGMATIC, RECALL)}
