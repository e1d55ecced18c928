"""The earlier formats of a model. In format 1 each class has one ball, and each view its own frames."""

import msgspec

from streamdet.engine.spec import Array, Class, Count, Cusum, Frames, Loss, Spec, View, fixed_regime
from streamdet.methods.base import Reference


class FramesFormat1(msgspec.Struct, frozen=True, kw_only=True):
    feature: str
    channels: tuple[int, ...]
    span: Count
    period: Count
    count: Count
    offset: Array
    gain: Array
    predictor: Array
    floor: Array


class ScorerFormat1(msgspec.Struct, frozen=True, kw_only=True):
    method: str
    kernel: str
    loss: Loss
    centre: Array
    scale: Array
    references: tuple[Reference, ...]


class ViewFormat1(msgspec.Struct, frozen=True, kw_only=True):
    frames: FramesFormat1
    scorer: ScorerFormat1
    weight: float
    ball: int

    def placed(self, index: int) -> tuple[View, Array, Array]:
        scorer = self.scorer
        view = View(
            frames=index,
            start=0,
            stop=self.frames.floor.size,
            method=scorer.method,
            kernel=scorer.kernel,
            loss=scorer.loss,
            references=scorer.references,
            weight=self.weight,
        )
        return view, scorer.centre, scorer.scale


class SpecFormat1(msgspec.Struct, frozen=True, kw_only=True):
    channels: tuple[str, ...]
    window: Count
    hop: Count
    views: tuple[ViewFormat1, ...]
    balls: tuple[Class, ...]
    threshold: float
    inclusive: bool
    inside: float
    randomised: bool
    seed: int
    varying: tuple[int, ...]
    frozen_after: Count | None
    cusum: Cusum | None

    def upgraded(self) -> Spec:
        """A `Spec` that gives the same statistics."""
        frames = tuple(Frames(**msgspec.structs.asdict(view.frames)) for view in self.views)
        by_class: dict[int | None, list[tuple[View, Array, Array]]] = {}
        for index, view in enumerate(self.views):
            by_class.setdefault(view.ball if view.scorer.method == "np" else None, []).append(
                view.placed(index)
            )
        regimes = {owner: fixed_regime(frames, owner or 0, placed) for owner, placed in by_class.items()}
        contrast = regimes.pop(None, None)
        if contrast and 0 in regimes:
            regimes[0] = msgspec.structs.replace(regimes[0], contrasted=True)
        unchanged = {
            name: getattr(self, name) for name in self.__struct_fields__ if name not in ("views", "balls")
        }
        return Spec(
            frames=frames,
            classes=self.balls,
            regimes=tuple(regimes.values()),
            contrast=contrast,
            vibrating=self.varying,
            **unchanged,
        )


class SpecFormat3(Spec, frozen=True):
    """Formats 3 to 5 lack only fields that have defaults."""

    def upgraded(self) -> Spec:
        return Spec(**msgspec.structs.asdict(self))


class SpecFormat2(Spec, frozen=True):
    """It does not say which channels vibrate."""

    def upgraded(self) -> Spec:
        return msgspec.structs.replace(Spec(**msgspec.structs.asdict(self)), vibrating=self.varying)
