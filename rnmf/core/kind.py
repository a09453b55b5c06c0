"""What a dataset is. Methods, answers, reports and commands all go by this one decision."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property

from rnmf.core.about import About, Calendar
from rnmf.core.calendar import are_dates, are_slots, infer_calendar
from rnmf.core.labels import Labels, is_numbered

LONGEST_UNLABELLED_CURVE = 500
"""With more numbered rows than this, they are taken for members rather than for times of day."""


class Kind(StrEnum):
    CALENDAR = "calendar"
    """Counts over time: rows are slots, and columns are days, weeks or years."""
    MEMBERS_BY_ITEMS = "members-by-items"
    """One matrix in which neither axis is time."""
    MATRIX = "matrix"
    """Anything else: one or more matrices whose labels tell too little."""


class Labelled:
    """What follows from labels and `about` alone, so a dataset and its model always agree."""

    rows: Labels
    about: About

    def column_sets(self) -> Iterable[Labels]:
        """Give each region's column labels."""
        raise NotImplementedError

    @cached_property
    def calendar(self) -> Calendar | None:
        """How time is folded: as the reader did it, or else as the labels spell it."""
        distinct = {id(labels): labels for labels in self.column_sets()}.values()
        return self.about.get("calendar") or infer_calendar(self.rows, distinct)

    @cached_property
    def kind(self) -> Kind:
        if self.calendar:
            return Kind.CALENDAR
        (columns, *other_regions), rows = self.column_sets(), self.rows
        unlabelled = len(rows) <= LONGEST_UNLABELLED_CURVE and is_numbered(rows)
        if other_regions or unlabelled or are_slots(rows) or are_dates(columns):
            return Kind.MATRIX
        return Kind.MEMBERS_BY_ITEMS

    @property
    def may_hold_members(self) -> bool:
        """Whether its rows can be taken for members: it is one matrix, with no calendar."""
        return self.kind is not Kind.CALENDAR and len(list(self.column_sets())) == 1
