"""One file for each way to write a report. All of them keep users' names and formulas as text."""


def printable(text: str) -> str:
    """Return one line without control characters, which break a table or steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
