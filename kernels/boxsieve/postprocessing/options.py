"""A call's options: taken from its arguments, held against its head, and written into its job."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.describing import describe
from boxsieve.heads.fields import is_rotated
from boxsieve.heads.head import Head
from boxsieve.planning.job import NO_LIMIT, Job, LabelRule, Method, Overlap
from boxsieve.planning.options import Options
from boxsieve.planning.plan import Draft
from boxsieve.postprocessing.named_classes import NamedClasses

_FIELD_NAMES = tuple(field.name for field in fields(Options))
_HEAD_FIELD_NAMES = tuple(field.name for field in fields(Head))
_DEFAULTS = Options()
_PLAIN_TYPES = frozenset((float, int, bool, str, type(None)))


def as_options(options: Options | None, overrides: Mapping[str, Any]) -> Options:
    """`options`, or the defaults, with the fields that a caller gave as keywords."""
    if options is not None and not isinstance(options, Options):
        raise checks.refuse("options", "a boxsieve.Options", options, "or pass its fields as keywords")
    if not overrides:
        return options or _DEFAULTS
    if _PLAIN_TYPES.issuperset(map(type, overrides.values())):
        return _override_cached(options, **overrides)
    return _override(options, **overrides)


def _override(options: Options | None, /, **overrides: Any) -> Options:
    for name in overrides:
        if name in _HEAD_FIELD_NAMES:
            raise InvalidInput(
                f"{name} is a field of Head, not an option; pass the head as boxsieve.Head(..., {name}=...)"
            )
        checks.choice("an option's name", name, _FIELD_NAMES)
    return replace(options or _DEFAULTS, **overrides)


# Checking takes longer than a small frame's kernels, and callers repeat the same keywords.
_override_cached = lru_cache(maxsize=256, typed=True)(_override)


def check_options(head: Head, options: Options) -> None:
    """Refuses what would be refused with any tensors."""
    draft, described = Draft(), describe(head)
    draft.job.scores.column_count = described.score_columns or 0
    if described.score_columns != head.class_count and head.class_count:
        draft.job.has_background, draft.job.background = True, head.class_count
    read_options(draft, head, options)


def read_options(draft: Draft, head: Head, options: Options) -> None:
    defaults = describe(head).option_defaults
    _read_filter(draft, head, options)
    _read_suppression(draft.job, head, options, defaults["method"])
    draft.job.multi_label = defaults["multi_label"] if options.multi_label is None else options.multi_label


def _read_filter(draft: Draft, head: Head, options: Options) -> None:
    job = draft.job
    has_ids = job.label_rule == LabelRule.CLASS_ID
    class_count = head.class_count if has_ids else job.scores.column_count or None
    named = partial(NamedClasses, head.class_names, class_count)
    for name in ("score_threshold", "iou_threshold"):
        value = getattr(options, name)
        if isinstance(value, Mapping):
            value = named().thresholds(name, value, getattr(_DEFAULTS, name))
        elif isinstance(value, tuple):
            if job.has_background and job.background == len(value) and len(value) + 1 == class_count:
                value += (math.inf,)  # A background in the last column needs no threshold.
            if class_count not in (None, len(value)):
                raise InvalidInput(
                    f"must be one number, or one for each of the {class_count} classes, got {len(value)}",
                    field=name,
                )
            job.id_limit = min(job.id_limit, len(value))
            value += (min(value),)  # For ids past the list, whose rows are invalid.
        draft.set_threshold(name, value)

    if options.classes is not None:
        # No class is -1. It keeps an empty list from having no address, which would mean every class.
        draft.attach_table("wanted_classes", np.array([-1, *named().numbers(options.classes)], np.int32))
    job.trust_objectness = options.trust_objectness and job.objectness.column_count > 0


def _read_suppression(job: Job, head: Head, options: Options, default_method: str) -> None:
    for name in ("iou_threshold", "class_agnostic", "overlap"):
        if (options.method, default_method) == (None, "none") and getattr(options, name) != getattr(
            _DEFAULTS, name
        ):
            raise InvalidInput(
                f"is unset, so the layout {head.layout} suppresses nothing, and {name} would have no effect",
                field="method",
                cure=f'leave ${name} unset, or set ${{method="greedy"}}',
            )
    if options.overlap == "diou" and is_rotated(head):
        raise InvalidInput(
            '"diou" is defined for upright boxes only', field="overlap", cure='use "iou" or "ios"'
        )
    if options.overlap == "probiou" and not is_rotated(head):
        cure = 'use "iou", or set ${box_format="cxcywhr"}'
        raise InvalidInput('"probiou" is for rotated boxes', field="overlap", cure=cure)
    job.method = Method[(options.method or default_method).upper()]
    if job.method == Method.BLEND and is_rotated(head):
        cure = 'angles have no plain mean, so use "greedy"'
        raise InvalidInput('"blend" is defined for upright boxes only', field="method", cure=cure)
    job.overlap = Overlap[options.overlap.upper()]
    job.class_agnostic = options.class_agnostic
    job.decay_rate = -1 / options.sigma
    job.max_per_class = NO_LIMIT if options.max_per_class is None else options.max_per_class
    job.max_candidates = NO_LIMIT if options.max_candidates is None else options.max_candidates
