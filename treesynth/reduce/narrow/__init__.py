"""`--agreement`: keep the user's model, and trade a stated share of agreement for area."""

import logging
from dataclasses import replace

import numpy as np

from treesynth.errors import UserError
from treesynth.ir.ensemble import Ensemble
from treesynth.ir.interpret import Interpreter
from treesynth.lower.simplify import drop_unused
from treesynth.reduce.narrow.search import Search
from treesynth.reduce.narrow.unseen import Perturber
from treesynth.reduce.task import Reduction, Task

logger = logging.getLogger(__name__)

_AIM = 0.6  # of the allowance; the rest covers chance, and rows unlike the training rows
_SWEEPS = 24
_ROWS = 30_000
_FEWEST_ROWS = 20


def reduce(task: Task) -> Reduction:
    agreement, budget = task.options.agreement, task.options.max_luts
    assert agreement is not None
    reduction = narrow(task, agreement)
    if budget is not None and (luts := task.measure(reduction.ensemble)) > budget:
        raise UserError(
            f"at --agreement {agreement} the design takes {luts:,} LUTs, over --max-luts {budget}: "
            "lower the agreement, or use --method refit"
        )
    return reduction


def narrow(task: Task, agreement: float) -> Reduction:
    """The smallest version of the forest found that agrees with it on this share of unseen rows."""
    forest = task.forest
    if forest.classes is None:
        raise UserError("--agreement counts equal classes, so it needs a classifier")
    if task.train is None or len(task.train) < _FEWEST_ROWS:
        raise UserError(f"--agreement needs at least {_FEWEST_ROWS} typical rows: pass --data")
    if not forest.signals:
        return Reduction(forest)
    perturber = Perturber(forest, task.train.x, task.options.seed)
    tuning, checking = perturber.sample(_ROWS), perturber.sample(_ROWS)
    search = Search(forest, task.train.x, tuning, perturber.temperature, task.declared)
    real = [sample.x for sample in (task.train, task.validation) if sample is not None]
    wanted = [Interpreter(forest).predict(x) for x in real]
    allowance = 1 - agreement

    def keeps_promise(candidate: Interpreter) -> bool:
        return all(np.mean(candidate.predict(x) != y) <= allowance for x, y in zip(real, wanted))

    # The price of a LUT climbs, and then hovers where the allowance is just used up.
    price, sized = (
        _AIM * allowance / forest.nodes / 4,
        replace(task, train=task.train[:256], validation=None),
    )
    best: tuple[int, float, Ensemble] | None = None
    for sweep in range(_SWEEPS):
        search.sweep(price)
        candidate = drop_unused(search.ensemble())
        interpreter = Interpreter(candidate)
        lost = float(
            checking.weights @ (interpreter.predict(checking.x) != forest.decide(checking.totals))
        )
        passes = lost <= _AIM * allowance and keeps_promise(interpreter)
        if passes and (best is None or sweep >= _SWEEPS // 3):
            luts = sized.estimate(candidate)
            best = min(best or (luts, lost, candidate), (luts, lost, candidate), key=lambda b: b[0])
            logger.info("Narrowing, round %d of %d: about %d LUTs", sweep + 1, _SWEEPS, best[0])
        room = 0.97 * _AIM * allowance / max(lost, 1e-9)
        price *= np.clip(room, 0.7, 1.7 if passes else 0.85)
    if best is None:
        return Reduction(
            forest, {"narrowing": "nothing smaller keeps the agreement, so the model is exact"}
        )
    facts = {"agreement": 1 - best[1], "rows": "perturbed training rows, not tuned on"}
    return Reduction(best[2], {"expected": facts})
