from earwitness.formats.plain_text import format_timestamp


def test_format_timestamp_carries_into_minutes_and_hours():
    assert format_timestamp(59.9996) == "01:00.000"
    assert format_timestamp(25 * 3600, ",") == "25:00:00,000"
