"""Growing more trees with LightGBM, on one thread and in its deterministic mode."""

import math
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apple.errors import AppleError
from apple.models.trees.forest import Forest, Node
from apple.recipe import Recipe
from apple.streams import Stream

CATEGORIES = 250
"""The most frequent of a column can be split off. LightGBM has 255 bins."""
HELD_OUT = 5
"""One row in this many tells when to stop."""
FEWEST_TO_HOLD_OUT = 50
FEWEST_ROUNDS = 30
PATIENCE = 20
OVERSHOOT = 1.5
"""All the rows bear more trees than four fifths of them, and a vote evens out the noise."""


def lightgbm() -> ModuleType:
    try:
        return import_module("lightgbm")
    except OSError:
        # Its wheel leaves OpenMP to the system, and a slim image has none. PyTorch brings one.
        import_module("torch")
    try:
        return import_module("lightgbm")
    except OSError as error:
        raise AppleError(
            "Training trees needs OpenMP, and this machine has none. Install libgomp1 on Linux, "
            "or run `brew install libomp` on macOS."
        ) from error


@dataclass(frozen=True)
class Problem:
    cells_ND: NDArray[np.float64]
    categorical: list[bool]
    targets_N: NDArray[Any]
    """Places in the classes, or what is left to explain in units of its own size."""
    scores_NC: NDArray[np.float64]
    """Of the trees so far."""
    objective: str


def boost(problem: Problem, recipe: Recipe, most: int, unit: float, stream: Stream) -> Forest:
    """At most `most` rounds, with the leaves multiplied by `unit`."""
    library, (rows, outputs) = lightgbm(), problem.scores_NC.shape
    coded_ND, vocabularies = _coded(problem)
    settings = _settings(recipe, problem.objective, outputs, stream)
    data = library.Dataset(
        coded_ND,
        problem.targets_N,
        init_score=problem.scores_NC if outputs > 1 else problem.scores_NC.ravel(),
        categorical_feature=list(vocabularies),
        params=settings,
    ).construct()

    rounds = min(most, FEWEST_ROUNDS)
    if rows >= FEWEST_TO_HOLD_OUT and most > rounds:
        held_N = stream.permutations(rows, 1)[0] % HELD_OUT == 0
        trial = library.train(
            settings,
            data.subset(np.flatnonzero(~held_N).tolist()),
            math.ceil(most / OVERSHOOT),
            valid_sets=[data.subset(np.flatnonzero(held_N).tolist())],
            callbacks=[library.early_stopping(PATIENCE, verbose=False)],
        )
        rounds = min(most, max(rounds, math.ceil(OVERSHOOT * trial.best_iteration)))

    roots: list[int] = []
    nodes: list[Node] = []
    for tree in library.train(settings, data, rounds).dump_model()["tree_info"]:
        roots.append(len(nodes))
        nodes += _nodes(tree["tree_structure"], len(nodes), vocabularies, unit)
    return Forest.of(np.zeros(outputs), roots, nodes)


def _settings(recipe: Recipe, objective: str, outputs: int, stream: Stream) -> dict[str, Any]:
    return {
        "objective": objective,
        "num_class": outputs,
        "learning_rate": recipe.learning_rate,
        "num_leaves": recipe.leaves,
        "max_depth": recipe.depth,
        "lambda_l2": recipe.weight_decay,
        "min_data_in_leaf": recipe.leaf_records,
        "feature_fraction_bynode": recipe.column_share,
        "min_data_in_bin": 1,
        # One category against the rest. Sets of them fit the noise of a shard's few rows.
        "max_cat_to_onehot": 256,
        "boost_from_average": False,
        "seed": int(stream.permutations(1 << 15, 1)[0, 0]),
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }


def _coded(problem: Problem) -> tuple[NDArray[np.float64], dict[int, NDArray[np.float64]]]:
    """Categories as LightGBM wants them, numbered from 0, and each column's hashes by number."""
    coded_ND, vocabularies = problem.cells_ND.copy(), {}
    for cell in np.flatnonzero(problem.categorical).tolist():
        hashes_V, which_N, counts_V = np.unique(
            coded_ND[:, cell], return_inverse=True, return_counts=True
        )
        frequent = np.argsort(-counts_V, kind="stable")[:CATEGORIES]
        codes_V = np.full(len(hashes_V), np.nan)
        codes_V[frequent] = np.arange(len(frequent))
        coded_ND[:, cell], vocabularies[cell] = codes_V[which_N], hashes_V[frequent]
    return coded_ND, vocabularies


def _nodes(
    root: dict[str, Any], first: int, vocabularies: dict[int, NDArray[np.float64]], unit: float
) -> list[Node]:
    """Level by level, so that the two children of a split are neighbours."""
    nodes, found = [], [root]
    for place, node in enumerate(found, first):
        if "leaf_value" in node:
            nodes.append(Node(place, value=node["leaf_value"] * unit))
            continue
        cell, children = node["split_feature"], [node["left_child"], node["right_child"]]
        if cell in vocabularies:
            low = high = vocabularies[cell][int(node["threshold"])]
            missing = False
        else:
            low, high, missing = -np.inf, node["threshold"], node["default_left"]
            if node["missing_type"] == "None":  # it saw no missing cell: those follow the most
                left, right = (one.get("leaf_count", one.get("internal_count")) for one in children)
                missing = left >= right
        nodes.append(Node(first + len(found), cell, low, high, missing))
        found += children
    return nodes
