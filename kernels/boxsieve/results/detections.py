"""`Detections`: the answer for a batch, and for one image of it."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import InitVar, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.arrays import Array, all_to_host, to_host
from boxsieve.basics.class_names import ClassNames, checked_class_names, names_of
from boxsieve.basics.contradictions import check_counts
from boxsieve.results import export, tables
from boxsieve.results.fields import FIELDS, PER_DETECTION, PER_IMAGE
from boxsieve.results.masks import Masks

_ARRAY_NAMES = tuple(field.name for field in FIELDS)
_PRINTED_ROWS = 10

if TYPE_CHECKING:
    from typing import Optional as Attached
else:

    class Attached:
        """Only some results have it. It is no field, so that `fields()` and `vars()` list arrays alone."""

        def __class_getitem__(cls, kind):
            return InitVar[kind | None]


Size = tuple[int, int]


class _Result:
    """The sizes that coordinates refer to are in a slot, so that `vars()` lists no more than it has to."""

    __slots__ = ("__dict__", "__weakref__", "_sizes")

    def _attach(self, **attached: Any) -> None:
        for name, value in attached.items():
            if value is not None:
                object.__setattr__(self, name, value)

    def __setstate__(self, state: Any) -> None:
        """Pickle would set a slot in the usual way, which a frozen class refuses."""
        fields, slots = state if isinstance(state, tuple) else (state, {})
        self._attach(**fields, **slots)


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageDetections(_Result):
    """One image's detections, best first and without padding. See `Detections` for the fields."""

    boxes: Array
    scores: Array
    classes: Array
    indices: Array
    extras: Array
    keypoints: Array
    valid_count: int
    invalid_count: int
    truncated: bool
    masks: Attached[Masks] = None
    class_names: Attached[ClassNames] = None
    image_size: Attached[Size] = None

    def __post_init__(self, masks: Any, class_names: Any, size: Any) -> None:  # type: ignore[override]
        self._attach(masks=masks, class_names=class_names, _sizes=size)

    @property
    def names(self) -> list[str]:
        """Each detection's name among the head's `class_names`, or else its class as text."""
        return names_of(self.class_names, to_host(self.classes).tolist())

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> "ImageDetections":
        """Some of the detections, by a boolean mask, an index, a list of them or a slice."""
        if not isinstance(which, slice):
            given = to_host(which) if hasattr(which, "__dlpack__") else which
            which = np.atleast_1d(np.arange(len(self))[given])
        chosen = {field.name: getattr(self, field.name)[which] for field in PER_DETECTION}
        return replace(self, **chosen, masks=None if self.masks is None else self.masks[which])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """One object to NumPy, which would otherwise take it for a sequence that nests without end."""
        holder = np.empty((), object)
        holder[()] = self
        return holder

    def __str__(self) -> str:
        return self.table(_PRINTED_ROWS)

    def table(self, max_rows: int | None = None) -> str:
        """A line that sums the detections up, and then a row for each."""
        return tables.image_table(copy_to_host(self), max_rows)

    def draw(self, photo: Any, class_names: ClassNames | None = None, *, font: Any = None) -> Any:
        """A copy of `photo` with the detections, as a Pillow image. They must be in that photo's pixels.

        Args:
            photo: A Pillow image, an RGB uint8 array [H, W, 3], or a path.
            class_names: Unset, the head's.
            font: A TrueType or OpenType file, for names outside ASCII.
        """
        from boxsieve.results import drawing

        names = self.class_names if class_names is None else checked_class_names("class_names", class_names)
        return drawing.draw(photo, copy_to_host(replace(self, class_names=names)), font)

    def to_supervision(self, class_names: ClassNames | None = None) -> Any:
        """As a `supervision.Detections`. Keypoints, and the corners of rotated boxes, are in its `data`."""
        return export.to_supervision(copy_to_host(self), class_names)


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections(_Result):
    """The detections of B images, best first, each padded to M entries.

    M is `max_detections`, or the largest count when there is no limit. Padding is 0, and -1 in
    `classes` and `indices`. `detections[i]` is image i without padding.

    Attributes:
        counts: int32 [B], the detections of each image.
        boxes: float32 [B, M, 4] as x1, y1, x2, y2, or [B, M, 5] as cx, cy, w, h, radians when rotated.
        scores: float32 [B, M].
        classes: int32 [B, M].
        indices: int32 [B, M], the input row that each detection came from.
        extras: float32 [B, M, E], the row's channels after its classes.
        keypoints: float32 [B, M, K, 3] as x, y, visibility, in the coordinates of `boxes`.
        valid_counts: int32 [B], the candidates that passed the filter, before any limit.
        invalid_counts: int32 [B], the rows dropped for a NaN score or a box that is not finite.
        truncated: bool [B], whether `max_candidates` removed a candidate, or `max_detections` was
            reached while a lower-ranked candidate exists.
        masks: Each image's `Masks`, if the model has masks; otherwise None.
        class_names: The head's, or None.
        image_sizes: For each image, the (height, width) of the picture whose pixels its coordinates are in:
            the photo, or else the network's input. It is (0, 0) for fractions, and for an input of unknown
            size. None means that nothing is known, as for boxes from another library.
    """

    counts: Array
    boxes: Array
    scores: Array
    classes: Array
    indices: Array
    extras: Array
    keypoints: Array
    valid_counts: Array
    invalid_counts: Array
    truncated: Array
    masks: Attached[tuple[Masks, ...]] = None
    class_names: Attached[ClassNames] = None
    image_sizes: Attached[Sequence[Size]] = None

    def __post_init__(self, masks: Any, class_names: Any, sizes: Any) -> None:  # type: ignore[override]
        self._attach(masks=masks, class_names=class_names, _sizes=sizes)

    def __len__(self) -> int:
        return len(self.counts)

    def __str__(self) -> str:
        return tables.batch_table(self)

    def __iter__(self) -> Iterator[ImageDetections]:
        totals = self._per_image()
        return (self._image(image, totals) for image in range(len(self)))

    def __getitem__(self, image: int) -> ImageDetections:
        """One image, as views of this batch. On a device this waits for the counts."""
        try:
            image = operator.index(image)
        except TypeError:
            raise TypeError(
                f"Detections takes one image's number, got {checks.shown(image)}; for several images use "
                "list(found)[1:], and for some of an image's boxes found[0].boxes[1:]"
            ) from None
        if not -len(self) <= image < len(self):
            raise IndexError(f"image {image} is not in a batch of {len(self)}")
        return self._image(image, self._per_image())

    def _per_image(self) -> dict[str, Array]:
        """The fields that have one number an image, on the host."""
        names = [field.name for field in PER_IMAGE]
        totals = dict(zip(names, all_to_host([getattr(self, name) for name in names]), strict=True))
        check_counts(totals["counts"].tolist())
        return totals

    def _image(self, image: int, totals: dict[str, Array]) -> ImageDetections:
        count = totals["counts"].item(image)
        return ImageDetections(
            **{field.name: getattr(self, field.name)[image, :count] for field in PER_DETECTION},
            **{field.singular: totals[field.name].item(image) for field in PER_IMAGE if field.singular},
            masks=None if self.masks is None else self.masks[image],
            class_names=self.class_names,
            image_size=_size_of(self, image),
        )

    def to_coco(
        self,
        image_ids: Sequence[int | str] | None = None,
        category_ids: export.CategoryIds = None,
        *,
        bbox: bool = True,
    ) -> list[dict[str, Any]]:
        """COCO result records, ready for `json.dump`. Masks and rotated boxes give a `segmentation`.

        Args:
            image_ids: Each image's id. Unset, its position in the batch.
            category_ids: "coco91" for COCO's own ids, "classes" for the class numbers, or each class's id in
                a list or a mapping. Unset, "coco91" if the names are COCO's 80, and "classes" for others.
            bbox: Pass False to score masks or keypoints. pycocotools sorts a record that has a box into
                small, medium or large by that box.
        """
        return export.to_coco(list(map(copy_to_host, self)), image_ids, category_ids, bbox)

    def to_supervision(self, class_names: ClassNames | None = None) -> list[Any]:
        """A `supervision.Detections` for each image."""
        return [image.to_supervision(class_names) for image in self]

    def map_arrays(self, convert: Callable[[Array], Array]) -> "Detections":
        """The same detections with each array converted, for example by `torch.as_tensor`."""
        return replace(self, **{name: convert(getattr(self, name)) for name in _ARRAY_NAMES})


def _size_of(found: Detections, image: int) -> Size | None:
    sizes = getattr(found, "_sizes", None)
    return None if sizes is None else (int(sizes[image][0]), int(sizes[image][1]))


def _sizes_of(found: Detections) -> tuple[Size | None, ...] | None:
    sizes: Any = getattr(found, "_sizes", None)
    pairs = sizes.tolist() if hasattr(sizes, "tolist") else sizes  # A tensor may be on a device.
    return None if pairs is None else tuple([(int(height), int(width)) for height, width in pairs])


# A dataclass takes an argument's default from the class, so these can replace it only now.
ImageDetections.image_size = property(lambda image: getattr(image, "_sizes", None))  # type: ignore[assignment]
Detections.image_sizes = property(_sizes_of)  # type: ignore[assignment]

locate: Callable[[Detections, Any], None] = vars(_Result)["_sizes"].__set__
"""Sets a result's `image_sizes` to any list or array of pairs, which is converted only when it is read."""
_set_state: Callable[[Detections, dict[str, Any]], None] = vars(_Result)["__dict__"].__set__


def copy_to_host(image: ImageDetections) -> ImageDetections:
    return replace(image, **{field.name: to_host(getattr(image, field.name)) for field in PER_DETECTION})


def as_batch(image: ImageDetections) -> Detections:
    """A batch of one, with views of the image's arrays."""
    totals = {
        field.name: np.array([getattr(image, field.singular) if field.singular else len(image)], field.dtype)
        for field in PER_IMAGE
    }
    entries = {field.name: getattr(image, field.name)[None] for field in PER_DETECTION}
    masks = None if image.masks is None else (image.masks,)
    return Detections(
        **totals,
        **entries,
        masks=masks,
        class_names=image.class_names,
        image_sizes=None if image.image_size is None else [image.image_size],
    )


def from_fields(fields: dict[str, Array]) -> Detections:
    """`Detections(**fields)` in a fifth of the time, which shows on a small frame."""
    found = object.__new__(Detections)
    locate(found, fields.pop("image_sizes", None))
    _set_state(found, fields)
    return found


class _LazyDetections(Detections):
    """Makes each array when it is read, and becomes plain `Detections` when anything else is asked of it."""

    def __getattribute__(self, name: str) -> Any:
        state = object.__getattribute__(self, "__dict__")
        if make_array := state.get("make_array"):  # Unless another thread was first.
            fields = state["fields"]
            for wanted in (name,) if name in _ARRAY_NAMES else _ARRAY_NAMES:
                if wanted not in fields:
                    fields[wanted] = make_array(wanted)
            if name in _ARRAY_NAMES:
                return fields[name]
            _set_state(self, {name: fields[name] for name in _ARRAY_NAMES} | fields)
        object.__setattr__(self, "__class__", Detections)
        return getattr(self, name)


def when_read(make_array: Callable[[str], Array], attributes: dict[str, Any]) -> Detections:
    """For results on a device, whose views take longer to make than their kernels take to launch."""
    found = object.__new__(_LazyDetections)
    locate(found, attributes.pop("image_sizes", None))
    _set_state(found, {"make_array": make_array, "fields": attributes})
    return found
