from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.reports.schedule import Schedule

START = datetime(2027, 1, 2, 10, 37, 21, tzinfo=UTC)


def upcoming(rule, zone="UTC", after=START, count=3):
    schedule, found = Schedule(rule, START, ZoneInfo(zone)), []
    while len(found) < count and (after := schedule.after(after)):
        found.append(f"{after:%Y-%m-%d %H:%M:%S}")
    return found


@pytest.mark.parametrize(
    ("rule", "zone", "expected"),
    [
        ("FREQ=WEEKLY;BYDAY=MO;BYHOUR=9", "Asia/Tokyo", ["2027-01-04 00:00:00", "2027-01-11 00:00:00"]),
        ("FREQ=WEEKLY", "UTC", ["2027-01-09 10:37:21", "2027-01-16 10:37:21"]),
        ("rrule:freq=daily; byhour=9,17;", "UTC", ["2027-01-02 17:00:00", "2027-01-03 09:00:00"]),
        ("FREQ=HOURLY;BYMINUTE=5", "Asia/Kolkata", ["2027-01-02 11:35:00", "2027-01-02 12:35:00"]),
        ("FREQ=MINUTELY;INTERVAL=90", "UTC", ["2027-01-02 12:07:21", "2027-01-02 13:37:21"]),
        (
            "FREQ=MONTHLY;BYDAY=MO,FR;BYSETPOS=-1;BYHOUR=8",
            "UTC",
            ["2027-01-29 08:00:00", "2027-02-26 08:00:00"],
        ),
        (
            "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=29;BYHOUR=0",
            "UTC",
            ["2028-02-29 00:00:00", "2032-02-29 00:00:00"],
        ),
        ("FREQ=DAILY;BYHOUR=9;UNTIL=20270103", "UTC", ["2027-01-03 09:00:00"]),
        ("FREQ=DAILY;BYHOUR=9;UNTIL=20270104T085959Z", "UTC", ["2027-01-03 09:00:00"]),
        ("FREQ=DAILY;BYHOUR=9;COUNT=1", "UTC", ["2027-01-03 09:00:00"]),
    ],
)
def test_a_rule_is_read_on_the_zones_clock(rule, zone, expected):
    assert upcoming(rule, zone, count=2) == expected


def test_a_time_that_the_clocks_skip_or_repeat_comes_once():
    spring, autumn = datetime(2027, 3, 13, 12, tzinfo=UTC), datetime(2027, 11, 6, 12, tzinfo=UTC)
    skipped = upcoming("FREQ=DAILY;BYHOUR=2;BYMINUTE=30", "America/New_York", spring, 2)
    repeated = upcoming("FREQ=DAILY;BYHOUR=1;BYMINUTE=30", "America/New_York", autumn, 2)
    assert skipped == ["2027-03-14 07:30:00", "2027-03-15 06:30:00"]
    assert repeated == ["2027-11-07 05:30:00", "2027-11-08 06:30:00"]


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    "rule",
    [
        "FREQ=HOURLY;BYMONTH=2;BYMONTHDAY=30",
        "FREQ=HOURLY;INTERVAL=168;BYDAY=MO",
        "FREQ=WEEKLY;BYDAY=MO;BYSETPOS=2",
        "FREQ=YEARLY;INTERVAL=999999",
    ],
)
def test_a_rule_that_never_matches_ends(rule):
    assert upcoming(rule) == []


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("FREQ=SECONDLY", "hourly at most"),
        ("FREQ=MINUTELY;INTERVAL=60;BYMONTH=2", "hourly at most"),
        ("FREQ=DAILY;BYMINUTE=0,30", "hourly at most"),
        ("FREQ=HOURLY;BYSETPOS=2", "BYSETPOS"),
        ("FREQ=DAILY;INTERVAL=0", "INTERVAL"),
        ("FREQ=DAILY;BYHOUR=25", "out of range"),
        ("FREQ=MONTHLY;BYDAY=+60MO", "out of range"),
        ("FREQ=SOMETIMES", "misspelt"),
        ("every monday", "such as"),
        ("", "no FREQ"),
        ("DTSTART:20270101T090000\nRRULE:FREQ=DAILY", "starts_at"),
    ],
)
def test_a_bad_rule_is_refused_with_advice(rule, advice):
    with pytest.raises(ValueError, match=advice):
        upcoming(rule)


@given(
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Europe/London", "Africa/Cairo"]),
    st.integers(0, 23),
    st.integers(0, 365 * 24),
)
def test_a_daily_rule_comes_once_a_day(zone, hour, offset):
    schedule = Schedule(f"FREQ=DAILY;BYHOUR={hour}", START, ZoneInfo(zone))
    first = schedule.after(START + timedelta(hours=offset))
    assert timedelta(hours=23) <= schedule.after(first) - first <= timedelta(hours=25)
    assert first.astimezone(ZoneInfo(zone)).hour in (hour, hour + 1)
