"""Rewrites zone names and localized dates into forms that DuckDB parses correctly.

`date_texts.py` calls it for a column of dates in an unknown format.
"""

import pyarrow as pa
import pyarrow.compute as pc

# CST and IST each stand for several zones, and are left to the parser.
_OFFSETS = {
    "-1000": "HST",
    "-0900": "AKST",
    "-0800": "PST AKDT",
    "-0700": "PDT MST",
    "-0600": "MDT",
    "-0500": "CDT EST",
    "-0400": "EDT",
    "-0300": "ADT BRT",
    "+0000": "WET",
    "+0100": "BST WEST CET MEZ",
    "+0200": "CEST MESZ EET SAST",
    "+0300": "EEST MSK",
    "+0800": "AWST HKT SGT",
    "+0900": "JST KST",
    "+0930": "ACST",
    "+1000": "AEST",
    "+1030": "ACDT",
    "+1100": "AEDT",
    "+1200": "NZST",
    "+1300": "NZDT",
}
_OFFSET_OF = {name: offset for offset, names in _OFFSETS.items() for name in names.split()}
_GMT_TO_OFFSET = {
    r" ?\(?(?:GMT|UTC)([-+])(\d)(?::?(\d\d))?\)?$": r" \10\2:\3",  # GMT+2 → +02:
    r" ?\(?(?:GMT|UTC)([-+])(\d\d)(?::?(\d\d))?\)?$": r" \1\2:\3",  # (UTC+05:30) → +05:30
    r"([-+]\d\d):$": r"\1:00",  # +02: → +02:00
}
_CLOCK = r"(\d:\d\d(?::\d\d(?:\.\d+)?)?(?: [AP]M)?)"

# In English, German, French, Spanish, Portuguese, Italian and Dutch.
_MONTHS = {
    "Jan": r"jan(uary?|v|vier|eiro|uari)?|jän(ner)?|ene(ro)?|gen(naio)?",
    "Feb": r"feb(ruary?|rero|braio|ruari)?|f[ée]v(r|rier|ereiro)?",
    "Mar": r"mar(ch|s|zo|ço)?|märz?|mrz|maart|mrt",
    "Apr": r"apr(ile?)?|a[vb]r(il)?",
    "May": r"ma[yi]o?|mag(gio)?|mei",
    "Jun": r"jun(e|io?|ho)?|juin|giu(gno)?",
    "Jul": r"jul(y|io?|ho)?|juil(let)?|lug(lio)?",
    "Aug": r"aug(ust(us)?)?|ao[uû]t|ago(sto)?",
    "Sep": r"sep(t|tember|ti?embre)?|set(embro|tembre)?",
    "Oct": r"o[ck]t(ober|obre|ubre)?|out(ubro)?|ott(obre)?",
    "Nov": r"nov(ember|i?embre|embro)?",
    "Dec": r"de[cz](ember|embro)?|d[ée]c(embre)?|dic(i?embre)?",
}
# Patterns and their replacements, applied in this order.
_RESPELLINGS = {
    r"[\s\x{a0}\x{202f}\x{2009}]+": " ",  # any kind of space
    r"[\x{200e}\x{200f}]": "",  # Windows puts marks of direction into dates
    # 2024年3月14日 → 2024-3-14
    r"^(\d{4}) ?[年년./] ?(\d\d?) ?[月월./] ?(\d\d?)(?: ?[日일]|\.)?,? ?": r"\1-\2-\3 ",
    r"^(\d\d?)\. (\d\d?)\. ": r"\1.\2.",  # 14. 3. 2024 → 14.3.2024
    r"(?i)(\d)(?:st|nd|rd|th|er)\b": r"\1",  # 14th → 14
    r"(?i) (?:at|um|à|às|a las|alle|om|kl\.?|de|of|-) ": " ",  # filler words
    r"(?i) uhr$": "",
    r"(?i) (\d\d?)[.h](\d\d)\.(\d\d)$": r" \1:\2:\3",  # 9.30.15 → 9:30:15
    r"(?i)(\d{4},?) (\d\d?)[.h](\d\d)$": r"\1 \2:\3",  # 2024 9h30 → 2024 9:30
    r"(:\d\d:\d\d),(\d)": r"\1.\2",  # 9:30:15,5 → 9:30:15.5
    r"(?i)(\d) ?([ap])\.? ?m\b\.?": r"\1 \2M",  # 9:30P.M. → 9:30 PM
    r"(?i) (\d\d?) ([ap]m)": r" \1:00 \2",  # 9 PM → 9:00 PM
    r"^\pL[\pL-]+\.?,? (\d\d?\.? \pL|\pL+\.? \d|\d\d?[./]\d)": r"\1",  # a day of the week
    # März → Mar
    **{rf"(?i)(^|[ /-])(?:{names})\.?[ /-]": rf" {month} " for month, names in _MONTHS.items()},
    r"^(\d\d?)\. ": r"\1 ",  # 14. Mar → 14 Mar
    r"^(\d\d? \pL{3}), ": r"\1 ",  # 14 Mar, 2024 → 14 Mar 2024
}


def without_zone_names(text: pa.Array) -> pa.Array:
    """Replace zone abbreviations such as PDT, and forms such as GMT+2, with fixed UTC offsets."""
    if pc.any(pc.match_substring_regex(text, r"(GMT|UTC)[-+][\d:]+\)?$")).as_py():
        for pattern, replacement in _GMT_TO_OFFSET.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
    # Only the zones that occur are replaced. A zone's name ends the text, or precedes the year.
    named = text.filter(pc.match_substring_regex(text, r" [A-Z]{3,4}( \d{4})?$"))
    endings = pc.unique(pc.utf8_slice_codeunits(named, -10)).to_pylist()
    last_words = {word for ending in endings for word in ending.split()}
    for name in _OFFSET_OF.keys() & last_words:
        pattern = rf"{_CLOCK} {name}( \d{{4}})?$"
        text = pc.replace_substring_regex(text, pattern, rf"\1 {_OFFSET_OF[name]}\2")
    return text


def in_plain_english(text: pa.Array) -> pa.Array:
    """Normalize localized dates: `14. März 2024 um 9.30 Uhr` becomes `14 Mar 2024 9:30`."""
    for pattern, replacement in _RESPELLINGS.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.utf8_trim_whitespace(text)
