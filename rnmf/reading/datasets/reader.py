"""Read files and frames into a dataset: new, extending another, or by a stored recipe."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rnmf.core.about import About, Carried, Fault
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels, examples
from rnmf.core.matrices import Absent
from rnmf.core.spelling import spell_like
from rnmf.core.writing import unquoted
from rnmf.reading.datasets import long_slots
from rnmf.reading.datasets.cells import Axes, Cells, union
from rnmf.reading.datasets.downloads import HEADER, OBSERVED_ONLY
from rnmf.reading.datasets.entries import Context, note_renames
from rnmf.reading.datasets.error_codes import find_codes_in_slots
from rnmf.reading.datasets.faults import blank_faults
from rnmf.reading.datasets.lookups import read_lookup
from rnmf.reading.datasets.matrices import from_json, from_npz
from rnmf.reading.datasets.merging import merge, refuse_stray_dates, trim
from rnmf.reading.datasets.partial_slots import reopen_slots, settle_partial_slots
from rnmf.reading.datasets.parts import Part, check_membership, read_part
from rnmf.reading.datasets.renames import match_by_counts
from rnmf.reading.datasets.report import report, warn_of_cells
from rnmf.reading.datasets.timelines import list_lines, with_dates
from rnmf.reading.files.headers import folded
from rnmf.reading.files.sources import File, is_file, tables_in
from rnmf.reading.files.tables import Table, loaded
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import AXES, FileFields, Recipe
from rnmf.reading.values.folding import Folding, day_number
from rnmf.reading.values.labels import natural_order

VERSION = 1

ONE_UPLOAD_ONLY = {"start", "end", "overlap", "separator", "header_line", "sheet", "inside"}
_TRIMMING = {"min_row_total", "min_column_total", "window"}
_FIXED = ("slot", "period", "timezone", "day_start", "aggregate")
_GROWING = ("events", "rename")
_SETTLED = ("date_order", "first_slot")
_FOR_MATRICES = {*FileFields.model_fields, *_TRIMMING, "absent", "overlap"} | {
    f"{axis}_{part}" for axis in AXES for part in ("key", "name")
}


def read_dataset(sources: Any, extend: DatasetRecord | None = None, **fields: Any) -> DatasetRecord:
    reading = Reading.begin(extend.about if extend else {}, fields, ONE_UPLOAD_ONLY)
    if reading.recipe.group:
        raise InputError("group splits a till export in three; use Dataset.read_till", "group")
    return reading.dataset(sources, extend)


def read_like(about: About, sources: Any, **fields: Any) -> DatasetRecord:
    """Read new lines as a stored dataset's were read, but without its date range and trimming."""
    reading = Reading.begin(about, fields, ONE_UPLOAD_ONLY | _TRIMMING | {"group"})
    reading.unsaid = "missing"
    return reading.dataset(sources, None)


@dataclass
class Reading:
    """One request's recipe and lookups, and the notes gathered while its sources are read."""

    recipe: Recipe
    names: dict[str, Mapping[str, str]]
    rollups: dict[str, Mapping[str, str]]
    notes: Notes = field(default_factory=Notes)
    keeps_order: bool = False
    """Whether the source's own order of labels is meant."""
    unsaid: Absent | None = None
    """What absent cells mean if the recipe does not tell."""
    known: Sequence[Labels] = ((), (), ())
    """Each axis's labels so far, whose spelling later sources take."""
    stored: Mapping[str, Any] = field(default_factory=dict)
    """The fields that came from the recipe of an earlier dataset."""
    carried: Carried = field(default_factory=Carried)

    @classmethod
    def begin(cls, about: About, fields: dict[str, Any], forget: set[str]) -> Self:
        files = {axis: fields.pop(f"{axis}_lookup", None) for axis in AXES}
        stored = {key: one for key, one in about.get("recipe", {}).items() if key not in forget}
        recipe = Recipe.parse(stored | {key: one for key, one in fields.items() if one is not None})
        if stored.keys() & {"time", "row", "layout"}:
            before = Recipe.parse(stored)
            recipe = _grow(before, recipe)
            if recipe.slot == "1d" and about.get("carried", {}).get("whole_slots"):
                recipe = recipe.model_copy(update={"slot": before.slot})  # As it was found then.
            _check_same_folding(before, recipe, (*_FIXED, "absent") if before.absent else _FIXED)
        reading = cls(recipe, dict(about.get("names", {})), dict(about.get("rollups", {})))
        reading.stored, reading.carried = stored, deepcopy(about.get("carried", {}))
        for axis, source in files.items():
            if source is not None:
                rollup, reading.names[axis] = read_lookup(source, axis, recipe)
                if rollup is not None:
                    reading.rollups[axis] = rollup
            for name in {f"{axis}_{part}" for part in ("key", "name", "rollup")}:
                if source is None and name in recipe.given() and name not in stored:
                    raise InputError(f"{name} needs the file {axis}_lookup", name)
        return reading

    def dataset(self, sources: Any, extend: DatasetRecord | None) -> DatasetRecord:
        if extend:
            regions = union([tuple(self.recipe.renames.get(one, one) for one in extend.regions)])
            self.known = (regions, extend.rows, extend.columns[0])
        found = self.parts(sources)
        whole = len(found) == 1 and not extend and not _TRIMMING & set(self.recipe.given())
        if whole and isinstance(found[0], DatasetRecord):
            dataset = self.finish(found[0], None)
            return replace(dataset, about=found[0].about | dataset.about)
        parts = [one if isinstance(one, Part) else self._as_part(one, "the data") for one in found]
        if extend:
            stored = replace(self._as_part(extend, "the dataset"), stored=True)
            if self.recipe.overlap == "add" or parts[0].continues:
                stored = reopen_slots(stored, self.carried)
            parts.insert(0, stored)
        if len({bool(part.spans) for part in parts}) > 1:
            raise InputError("folded time cannot be joined with other rows and columns", "time")
        if parts[0].spans:
            records = [one for one in (extend, *found) if isinstance(one, DatasetRecord)]
            faults = [fault for one in records for fault in one.about.get("faults", ())]
            refuse_stray_dates(parts, self.recipe)
            if not records:
                self._settle_pace(parts)
            if self.recipe.long_slot and any(isinstance(one, Part) for one in found):
                if any(isinstance(one, DatasetRecord) for one in found):
                    raise InputError("read the download by itself, and then extend it", "file")
                parts = self._in_long_slots(parts)
            return self._over_time(parts, faults)
        cells = trim(self.merged(parts, extend)[0], self.recipe, self.notes)
        warn_of_cells(cells, self.recipe, None, self.notes)
        dataset, dated = cells.to_dataset(self._absent(cells, None)), [one.dated for one in parts]
        return self.finish(with_dates(dataset, dated, self.recipe.overlap == "replace"), None)

    def _settle_pace(self, parts: Sequence[Part]) -> None:
        """Read totals whose dates are a week or a month apart as such."""
        recipe = self.recipe
        daily = recipe.slot == "1d" and recipe.period == "day" and recipe.reads_values
        if not (daily and (slot := long_slots.find_pace(parts))):
            return
        if recipe.absent:
            self.notes.warn(f"The dates are {slot} apart. For a column each, give slot as {slot}.")
        else:
            self.notes.inferred["slot"] = slot
            self.recipe = recipe.model_copy(update={"slot": slot})

    def _in_long_slots(self, parts: list[Part]) -> list[Part]:
        """Give the stored part, if any, and one that has the new lines by week or month."""
        origin = long_slots.settle_origin(parts, self.recipe, self.carried, self.notes)
        stored, new = parts[: parts[0].stored], parts[parts[0].stored :]
        if stored:
            stored[0], days = long_slots.reopen_days(stored[0], self.recipe, self.carried)
            new = days + new
        daily = replace(self, recipe=self.recipe.by_day)
        cells, calendar = daily._joined(new)
        if not self.carried.get("whole_slots"):
            absent = daily._absent(cells, calendar)
            cells = daily._without_faults(cells, absent, calendar, new, [])[0]
        earlier = stored[0].cells if stored else None
        part = long_slots.put_together(
            cells, calendar, self.recipe, origin, earlier, self.carried, self.notes
        )
        return [*stored, part]

    def _joined(self, parts: list[Part]) -> tuple[Cells, Folding]:
        recipe, notes = self.recipe, self.notes
        for at in range(1, len(parts)):
            same = match_by_counts([part.cells for part in parts[:at]], parts[at].cells, notes)
            note_renames(same, "the same counts", notes)
            parts[at:] = [part.with_regions_renamed(same, recipe) for part in parts[at:]]
        cells, calendar = self.merged(parts)
        assert calendar
        rule = recipe.model_copy(update={"absent": recipe.absent_cells or self.unsaid})
        if not recipe.long_slot:
            cells = settle_partial_slots(cells, parts, rule, calendar, self.carried, notes)
        return cells, calendar

    def _without_faults(
        self, cells: Cells, absent: Absent, calendar: Folding, parts: list[Part], old: list[Fault]
    ) -> tuple[Cells, list[Fault]]:
        if self.recipe.long_slot:  # Its days were judged.
            return cells, []
        renames = self.recipe.renames
        old = [{**one, "region": renames.get(one["region"], one["region"])} for one in old]
        codes = [part.codes for part in parts if part.codes]
        if any(part.single for part in parts) and (coded := find_codes_in_slots(cells, calendar)):
            codes.append(coded)
        return blank_faults(cells, absent == "zero", self.recipe, calendar, old, codes, self.notes)

    def _over_time(self, parts: list[Part], earlier: list[Fault]) -> DatasetRecord:
        recipe, notes = self.recipe, self.notes
        cells, calendar = self._joined(parts)
        cells = trim(cells, recipe, notes)
        if recipe.window:
            first = day_number(cells.axes[2][0])
            if all(part.stored or part.spans[-1][1] < first for part in parts):
                message = (
                    f"every new line lies before the window, which starts on {cells.axes[2][0]}"
                )
                raise InputError(f"{message}. Check the dates, or widen window", "window")
            spans = [(max(a, first), b) for a, b in calendar.spans if b >= first]
            calendar = Folding.over(recipe, spans)
            cells = cells.on((cells.axes[0], calendar.rows, calendar.columns))
        absent = self._absent(cells, calendar)
        warn_of_cells(cells, recipe, calendar, notes)
        cells, faults = self._without_faults(cells, absent, calendar, parts, earlier)
        cells = cells.with_missing(~calendar.covered, absent)
        dataset = self.finish(cells.to_dataset(absent), calendar)
        if (until := max(part.until for part in parts)) >= calendar.spans[0][0] * calendar.slots:
            dataset.about["calendar"]["until"] = calendar.name(until)
        if faults:
            dataset.about["faults"] = faults
        return dataset

    def parts(self, sources: Any) -> list[Part | DatasetRecord]:
        several = isinstance(sources, list | tuple) and all(
            is_file(one) or hasattr(one, "columns") for one in sources
        )
        if several and not sources:
            raise InputError("give at least one file", "file")
        found = [part for one in (sources if several else [sources]) for part in self._read(one)]
        self.notes.settle_columns(len(found), self.stored)
        return found

    def _read(self, source: Any, packed: bool = False) -> Iterator[Part | DatasetRecord]:
        """`packed` says that it is one of a zip's files, which need not all be data."""
        recipe = self.recipe
        named = recipe.named_columns
        aliases = [name for pair in recipe.renames.items() for name in pair]
        with loaded(source, named + aliases, recipe) as content:
            if isinstance(content, File) and content.kind == "zip":
                tables = tables_in(content, recipe.encoding, recipe.inside)
                if not (parts := [part for file in tables for part in self._read(file, True)]):
                    message = f"no table in {content.name} has the columns {examples(named)}"
                    raise InputError(message, "file")
                yield from parts
            elif (
                packed
                and named
                and not (isinstance(content, Table) and any(map(content.has, named + aliases)))
            ):
                self.notes.warn(f"{source.name} has none of the named columns and was not read.")
            elif isinstance(content, Table):
                yield self._from_table(content)
            else:
                yield self._from_matrices(content)

    def _from_matrices(self, content: File | Mapping[str, Any]) -> DatasetRecord:
        if isinstance(content, File) and content.kind != "npz":
            raise InputError(f"{content.name} holds no table or matrix", "file")
        absent = self.recipe.absent or "zero"
        read = (
            from_npz(content, absent) if isinstance(content, File) else from_json(content, absent)
        )
        own, given = read.about.get("recipe", {}), self.recipe.given()
        unused = set(given) - _FOR_MATRICES
        if own:  # A download that tells how it was read, which later lines are read by too.
            unused -= {*self.stored, *own, "holidays", "events"}
        if unused:
            raise InputError(f"{min(unused)} applies to tables, not to matrices", min(unused))
        if "calendar" in read.about and self.recipe.slot:
            _check_same_folding(Recipe.parse(own), self.recipe, _FIXED)
        kept = {name: one for name, one in own.items() if name not in ONE_UPLOAD_ONLY | _TRIMMING}
        self.recipe = _grow(Recipe.parse(kept), Recipe.parse(kept | given))
        self.names = {**read.about.get("names", {}), **self.names}
        self.rollups = {**read.about.get("rollups", {}), **self.rollups}
        self.carried |= read.about.get("carried", {})
        self.keeps_order = True
        return read

    def _from_table(self, table: Table) -> Part:
        titles = [title for title in table.titles.values() if title]
        download = list(map(folded, titles)) in ([*HEADER], [*AXES, OBSERVED_ONLY])
        if not (self.recipe.time or self.recipe.row or self.recipe.region or self.recipe.ragged):
            inferred = {}
            if download:
                inferred = dict(zip(HEADER, titles, strict=True))
                if folded(titles[-1]) == OBSERVED_ONLY:
                    inferred["absent"] = "missing"
            elif len(titles) == 2 and self.recipe.layout == "long" and not self.recipe.value:
                inferred = {"row": titles[0], "column": titles[1], "aggregate": "any"}
            self.notes.inferred |= inferred
            self.recipe = Recipe.parse(inferred | self.recipe.given())
        self.recipe.check()
        self.keeps_order |= download or (self.recipe.layout == "wide" and not self.recipe.column)
        if table.separator and table.separator != ",":
            self.notes.inferred["separator"] = table.separator
        if table.lines_above > 1:
            self.notes.inferred["header_line"] = str(table.lines_above)
        context = Context(self.notes, self.rollups, None if download else self.known, self.carried)
        part = read_part(table, self.recipe.by_day, context)
        self.known = [union(pair) for pair in zip(self.known, part.cells.axes, strict=True)]
        if self.notes.inferred.get("aggregate"):
            check_membership(part, None if self.recipe.header_line == 0 else titles[-1])
        if download and table.separator:
            regions, rows, columns = (tuple(map(unquoted, axis)) for axis in part.cells.axes)
            part = replace(part, cells=replace(part.cells, axes=(regions, rows, columns)))
        return part

    def _as_part(self, dataset: DatasetRecord, name: str) -> Part:
        if dataset.absent == "missing" and self.recipe.absent_cells != "missing":
            self.recipe = self.recipe.model_copy(update={"absent": "missing"})
        zero = self.recipe.absent_cells == "zero"
        cells = Cells.of(dataset, zeros=not zero)
        if zero:  # A zero cannot be told from a cell that had no line, so it overlaps nothing.
            cells = cells.where(cells.values != 0)
        cells = cells.with_regions_renamed(self.recipe.renames, self.recipe.aggregate)
        if "calendar" not in dataset.about:
            return Part(name, cells, dated=list_lines(dataset))
        # What was missing only for lying outside the dataset's days may be covered now.
        calendar = Folding.of(dataset.about)
        inside = calendar.covered[cells.keys % calendar.covered.size]
        days = np.concatenate([np.arange(first, last + 1) for first, last in calendar.spans])
        until = dataset.about["calendar"].get("until")
        last = (calendar.find(*until) if until else None) or (days[-1] + 1) * calendar.slots - 1
        cells = cells.where(inside | (cells.values > 0))
        return Part(name, cells, calendar.spans, days=days, until=int(last))

    def merged(
        self, parts: Sequence[Part], extend: DatasetRecord | None = None
    ) -> tuple[Cells, Folding | None]:
        def ordered(axis: int, first: Labels) -> Labels:
            labels = union([part.cells.axes[axis] for part in parts])
            return labels if self.keeps_order else union([first, natural_order(labels)])

        regions = union([part.cells.axes[0] for part in parts])
        spans = [span for part in parts for span in part.spans]
        calendar = Folding.over(self.recipe, spans) if spans else None
        if calendar or not self.keeps_order:
            regions = tuple(sorted(regions))
        axes: Axes
        if calendar:
            axes = (regions, calendar.rows, calendar.columns)
        else:
            _, rows, columns = parts[0].cells.axes if extend else ((), (), ())
            axes = (regions, ordered(1, rows), ordered(2, columns))
        return merge(parts, axes, self.recipe, calendar, self.notes), calendar

    def _absent(self, cells: Cells, calendar: Folding | None) -> Absent:
        if absent := self.recipe.absent_cells or self.unsaid:
            if not self.recipe.absent:
                self.notes.inferred["absent"] = absent
            return absent
        assert calendar
        expected = cells.shape[0] * int(calendar.covered.sum())
        listed = np.count_nonzero(calendar.covered[cells.keys % calendar.covered.size])
        if listed < expected:
            raise InputError(
                f"{expected - listed:,} of {expected:,} cells have no line. Give absent as "
                '"zero" if the file lists only what happened, or as "missing" if they are unknown',
                "absent",
            )
        return "zero"

    def finish(self, dataset: DatasetRecord, calendar: Folding | None) -> DatasetRecord:
        """Attach the report and all that is needed to read more lines in the same way."""
        inferred = self.notes.inferred
        settled = {name: inferred[name] for name in _SETTLED if name in inferred}
        axes = zip(AXES, (dataset.regions, dataset.rows, dataset.columns[0]), strict=True)
        about: About = {
            "version": VERSION,
            "recipe": Recipe.parse(settled | self.recipe.given()).given(),
            "report": report(dataset, self.notes),
            "names": {
                axis: {
                    label: names[key]
                    for label, key in zip(labels, spell_like(labels, tuple(names)), strict=True)
                    if key in names
                }
                for axis, labels in axes
                if (names := self.names.get(axis))
            },
            "rollups": self.rollups,
        }
        if self.carried:
            about["carried"] = self.carried
        if calendar:
            about["calendar"] = calendar.facts()
        return replace(dataset, about=about)


def _grow(before: Recipe, recipe: Recipe) -> Recipe:
    """Add to the earlier events and renames, which would otherwise be replaced."""
    grown = {name: getattr(before, name) + getattr(recipe, name) for name in _GROWING}
    return Recipe.parse(recipe.given() | grown)


def _check_same_folding(before: Recipe, recipe: Recipe, names: Sequence[str]) -> None:
    for name in names:
        if (was := getattr(before, name)) != getattr(recipe, name):
            raise InputError(f"{name} must stay as the dataset has it: {was}", name)
