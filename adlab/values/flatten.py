"""Between a value and the IR values that fill its template's holes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from adlab.ir.builder import Builder
from adlab.ir.core import Const, Value, literal
from adlab.ir.errors import CompileError
from adlab.ir.types import INT, Array, Scalar
from adlab.values.abstract import (
    ITEMS,
    KINDS,
    NOTHING,
    Arr,
    Dynamic,
    Either,
    Growable,
    Num,
    Obj,
    Opaque,
    assemble,
    is_inner_list,
    number_type,
    parts_of,
)
from adlab.values.exceptions import Restart
from adlab.values.heap import Heap
from adlab.values.templates import (
    BOTTOM,
    TEXT,
    Again,
    Describer,
    Fresh,
    Grow,
    Hole,
    Known,
    Parts,
    Template,
    Union,
    family,
    hole_types,
    is_number,
    is_text,
    variants_of,
    widen,
)


class Flattener:
    def __init__(self, builder: Builder, heap: Heap) -> None:
        self.b, self.heap = builder, heap

    def build(
        self, template: Template, holes: Iterator[Value], objects: list[Obj] | None = None, name: str = ""
    ) -> Any:
        """The value with these IR values in its holes. `objects` numbers the objects met so far."""
        objects = [] if objects is None else objects
        if isinstance(template, Known):
            return template.value
        if isinstance(template, Again):
            return objects[template.number]
        if isinstance(template, Hole):
            ir = _named(next(holes), name)
            if isinstance(ir.type, Scalar):
                return Num(ir, template.weak, template.may_be_weak)
            return Arr(ir) if isinstance(ir.type, Array) else Opaque(ir, template.cls, template.patched)
        if isinstance(template, Grow):
            return Growable(
                template.element, tuple(_named(next(holes), name) for _ in hole_types(template)), template.shared
            )
        if isinstance(template, Union):
            tag = _named(next(holes), name and f"{name}_kind")
            variants = tuple(self.build(variant, holes, objects, name) for variant in template.variants)
            return Either(tag, variants) if (known := literal(tag)) is None else variants[known]
        if isinstance(template, Parts):
            labels = getattr(template.kind, "_fields", None) or [name] * len(template.parts)
            return assemble(
                template.kind, [self.build(p, holes, objects, n) for p, n in zip(template.parts, labels, strict=True)]
            )
        obj = self.heap.new(template.cls)
        objects.append(obj)
        for key, part in zip(template.keys, template.parts, strict=True):
            is_label = isinstance(key, str) and key.isidentifier() and template.cls.__name__ not in ("list", "cell")
            obj.fields[key] = self.build(part, holes, objects, key if is_label else name)
        obj.frozen = template.frozen
        return obj

    def flatten(self, template: Template, value: Any) -> list[Value]:
        """The IR for the holes, converting the value as far as the template is wider than its own."""
        if isinstance(template, Known | Again):
            return []
        if value is NOTHING:
            return list(map(self.b.undefined, hole_types(template)))
        if isinstance(template, Union):
            return self._flatten_union(template, value)
        if isinstance(value, Either) and is_number(template):
            return [self._as_number(value, template.type)]
        if isinstance(value, Either):  # Its variants have joined into one, so it needs no tag.
            return self._flatten_union(Union((template,)), value)[1:]
        if isinstance(template, Hole):
            if template == TEXT and not isinstance(value, Opaque):
                return [self.python_string(value)]
            if not isinstance(template.type, Scalar):
                return [value.ir]
            return [
                self.b.cast(value.ir, template.type) if isinstance(value, Dynamic) else _constant(template.type, value)
            ]
        if isinstance(template, Grow):
            return list(self.regrow(value, template).lists)
        if isinstance(template, Fresh):
            items = template.parts[0] if template.cls is list else None
            if not (isinstance(items, Grow) and items.shared):
                value.frozen |= template.frozen
            elif not is_inner_list(value):
                self.heap.write(value, ITEMS, self.regrow(value.fields[ITEMS], items))
        parts = [value.fields[key] for key in template.keys] if isinstance(template, Fresh) else parts_of(value) or ()
        return [ir for part, inner in zip(template.parts, parts, strict=True) for ir in self.flatten(part, inner)]

    @abstractmethod
    def python_string(self, value: Any) -> Value:
        """A string of any kind, as an object."""

    def _flatten_union(self, template: Union, value: Any) -> list[Value]:
        given = value.variants if isinstance(value, Either) else (value,)
        # Only an `Either`'s own description can have two variants of a family, or refer back to an object.
        is_own = len(set(map(family, template.variants))) < len(template.variants) or any(
            isinstance(v, Again) for v in template.variants
        )
        positions = list(range(len(given))) if is_own else [_position(template, variant) for variant in given]
        tag: Value = (
            value.tag
            if isinstance(value, Either) and positions == list(range(len(given)))
            else Const(INT, positions[0])
        )
        if isinstance(value, Either) and tag is not value.tag:
            for k, position in enumerate(positions[1:], 1):
                tag = self.b.select(self.b.op("eq", value.tag, k), position, tag)
        holes = [tag]
        for position, variant in enumerate(template.variants):
            sources = [k for k, target in enumerate(positions) if target == position]
            if is_number(variant) and (sources or variant.type.is_inexact):
                holes.append(self._as_number(value, variant.type, sources))
                continue
            filled = self.flatten(variant, given[sources[0]] if sources else NOTHING)
            for k in sources[1:]:
                other = self.flatten(variant, given[k])
                filled = self.b.branch(self.b.op("eq", value.tag, k), other.copy, filled.copy)
            holes += filled
        return holes

    def _as_number(self, value: Any, type_: Scalar, own: Sequence[int] | None = None) -> Value:
        """A float's hole takes narrower numbers as well as its `own` variants, on which `frontend/mixed.py` relies."""
        given = value.variants if isinstance(value, Either) else (value,)
        ranks = {k: KINDS.index(kind[0].kind) for k, kind in enumerate(map(number_type, given)) if kind}
        highest = KINDS.index(type_.kind) if type_.is_inexact else -1
        result = None
        for k in sorted((k for k in ranks if own is None or k in own or ranks[k] <= highest), key=ranks.__getitem__):
            (ir,) = self.flatten(Hole(type_), given[k])
            covers = isinstance(given[k], Num) and given[k].ir.scalar.is_inexact
            result = ir if covers or result is None else self.b.select(self.b.op("eq", value.tag, k), ir, result)
        return self.b.undefined(type_) if result is None else result

    def widest(self, value: Either) -> Num:
        """A mixed number, in the type that fits all of its variants."""
        hole = widen(Describer(0).describe(value))
        assert is_number(hole)
        return Num(self._as_number(value, hole.type), hole.weak, hole.may_be_weak)

    def regrow(self, items: Any, template: Grow) -> Growable:
        """A list's elements, as IR lists of the template's element."""
        types = hole_types(template)
        if isinstance(items, Growable):
            same_tags = len(variants_of(items.element)) == len(variants_of(template.element))
            if same_tags and [ir.type for ir in items.lists] == types:
                return Growable(template.element, items.lists, template.shared)
            if items.shared:
                raise Restart.widening(items.element, template.element)
        new = Growable(template.element, tuple(map(self.b.undefined, types)), template.shared)
        if not isinstance(items, Growable):
            for value in items.values:
                self.push(new, value)
        elif items.element != BOTTOM:

            def move(position: Value, _: list[Value]) -> Sequence[Value]:
                self.push(new, self.element_at(items, position))
                return ()

            self.b.loop(self.b.length(items.lists[0]), move)
        return new

    def push(self, items: Growable, value: Any) -> None:
        for target, ir in zip(items.lists, self.flatten(items.element, value) or [Const(INT, 0)], strict=True):
            self.b.emit("push", [target, ir])

    def element_at(self, items: Growable, position: Value) -> Any:
        return self.take(items, "load", position)

    def take(self, items: Growable, how: str, *position: Value) -> Any:
        """By `load` or `pop`. The template may know more of an array's layout than the IR list's type does."""
        types = hole_types(items.element) or [INT]
        taken = [
            self.b.emit(how, [source, *position], [type_]).result
            for source, type_ in zip(items.lists, types, strict=True)
        ]
        return self.build(items.element, iter(taken))


def _position(template: Union, value: Any) -> int:
    families = [family(variant) for variant in template.variants]
    if isinstance(value, Obj):
        by_identity = Known.of(value)
        by_value = family(Fresh(value.cls, tuple(value.fields), ()))
        return families.index(by_identity if by_identity in families else by_value)
    own = Describer(since=2**62).describe(value)
    if number_type(value) and family(own) not in families:  # The numbers have been widened into one.
        return next(k for k, variant in enumerate(template.variants) if is_number(variant))
    return template.variants.index(TEXT) if TEXT in template.variants and is_text(own) else families.index(family(own))


def _constant(type_: Scalar, value: Any) -> Const:
    try:
        return Const(type_, value)
    except OverflowError:
        raise CompileError(f"the integer {value} does not fit in {type_}", hint="write it as a float") from None


def _named(ir: Value, name: str) -> Value:
    if name and not ir.name and not isinstance(ir, Const):
        ir.name = name
    return ir
