"""Text formatting shared by all messages."""


def format_count(count: int, noun: str) -> str:
    """Return "1 voice" or "2 voices". `noun` must have a regular plural."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def format_clock_time(seconds: float) -> str:
    """Format `seconds` like 1:05.2 or 1:01:05.2."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else str(minutes)) + f":{tenths / 10:04.1f}"
