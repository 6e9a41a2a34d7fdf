"""Calendar days in the person's time zone. They start at local midnight and are not always 24 hours long."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from reverie.database import from_epoch_microseconds, to_epoch_microseconds


@dataclass(frozen=True)
class Calendar:
    """Timestamps are in epoch microseconds, and `day_offset` is relative to today."""

    now: int
    zone: tzinfo

    def get_date(self, day_offset: int = 0) -> date:
        return from_epoch_microseconds(self.now).astimezone(self.zone).date() + timedelta(days=day_offset)

    def get_day_start(self, day_offset: int = 0) -> int:
        return to_epoch_microseconds(datetime.combine(self.get_date(day_offset), time(), self.zone))

    def get_day_range(self, day_offset: int = 0) -> tuple[int, int]:
        return self.get_day_start(day_offset), self.get_day_start(day_offset + 1)
