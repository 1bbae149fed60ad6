"""Files as people bring them."""

import gzip
import io
import zipfile
from datetime import UTC, date, datetime
from functools import partial

import polars as pl
import pytest
import xlsxwriter

from release_audit.cloaking.promises import LEVELS_COLUMNS
from release_audit.core.errors import InputError
from release_audit.ingest.read import read_extract, read_table
from release_audit.ingest.validate import validate_rows
from release_audit.settings import Input, Policy, Release

HEADER = "uid,datetime,lat,lng\n"
CLEAN = HEADER + "Zoé,2024-03-13 10:00:00,48.5,2.25\nZoë,2024-03-14 11:30:00,-33.125,151\nZoé,2024-03-15 00:00:00,1,2\n"
TABLE = pl.read_csv(CLEAN.encode(), try_parse_dates=True)


def validated(*parts, release=None, **settings):
    policy = Policy(input=Input(**settings), release=release or Release())
    return validate_rows(read_extract([p.encode() if isinstance(p, str) else p for p in parts], policy), policy, None)


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(file, **sheets):
    with xlsxwriter.Workbook(file) as book:
        for name, table in sheets.items():
            table.write_excel(book, name)


def zipped(size, file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(size))


APART = TABLE.with_columns(Date=pl.col("datetime").dt.date(), Time=pl.col("datetime").dt.time()).drop("datetime")
FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces after commas": CLEAN.replace(",", ", "),
    "padded ids": CLEAN.replace("Zoé,2024-03-15", "Zoé\xa0\0,2024-03-15"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Taps, week 11\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "other headers": CLEAN.replace(HEADER, "User ID,time (utc),LAT,Longitude\n"),
    "quotes and extra columns": TABLE.select(
        pl.lit('5" <script>\n=SUM(A1)').alias("../'x"), *TABLE.columns[::-1]
    ).write_csv(),
    "parquet": saved(TABLE.write_parquet),
    "json lines": TABLE.write_ndjson(),
    "xlsx": saved(TABLE.write_excel),
    "a later sheet": saved(partial(workbook, Notes=pl.DataFrame({"About": ["Week 11"]}), Taps=TABLE)),
    "dates and times apart": APART.write_csv(time_format="%I:%M %p", date_format="%d/%m/%Y"),
    "dates and times apart, parquet": saved(APART.write_parquet),
    "dates and times apart, xlsx": saved(APART.write_excel),
    "full-width digits": CLEAN.replace("48.5", "\uff14\uff18.5"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(form):
    result = validated(FORMS[form])
    assert result.visits.equals(validated(CLEAN).visits)
    assert result.counts == {"rows": 3, "people": 2, "quarantined": 0, "duplicates": 0, "outside_domain": 0}


def test_parts_of_different_formats_make_one_extract():
    parts = saved(TABLE.head(1).write_parquet), TABLE.tail(2).write_csv()
    assert validated(*parts).visits.equals(validated(CLEAN).visits)


def test_no_header():
    rows = CLEAN.removeprefix(HEADER)
    assert validated(rows, columns=["uid", "datetime", "lat", "lng"]).visits.equals(validated(CLEAN).visits)
    with pytest.raises(InputError, match=r"no header.*columns = ") as error:
        validated(rows)
    assert "Zo" not in str(error.value)
    assert "48.5" not in str(error.value)


@pytest.mark.parametrize(
    "wrap",
    [lambda uid: f"{uid},2024-03-13,1,2\n", lambda uid: f'{{"uid":"{uid}","time":"2024-03-13","lat":1,"lng":2}}\n'],
)
def test_ids_are_text(wrap):
    rows = "".join(map(wrap, ["007", "7", "NA", "null", "1" * 19 + "1", "1" * 19 + "2"]))
    assert validated(rows if rows[0] == "{" else HEADER + rows, id_spelling="exact").counts["people"] == 6


def test_nan_in_json_lines_is_quarantined():
    lines = FORMS["json lines"].replace("48.5", "NaN")
    assert validated(lines, max_quarantined_share=0.5).quarantine.rows() == [(1, 1, "no position")]


def test_a_late_decimal_is_kept():
    rows = "".join(f"{i},2024-03-13,48,2\n" for i in range(30_000)) + "x,2024-03-13,48.86,2\n"
    assert validated(HEADER + rows).visits["lat"].max() == 48.86


def times(*texts, **settings):
    rows = "".join(f'{i},"{text}",1,2\n' for i, text in enumerate(texts))
    return validated(HEADER + rows, **settings).visits["datetime"].dt.convert_time_zone("UTC").to_list()


@pytest.mark.parametrize(
    "text",
    [
        "2019-01-13T15:09:00Z",
        "2019-01-13 17:09:00.000+02:00",
        "2019-01-13 10:09:00-05",
        "2019-01-13 16:09:00 +0100",
        "2019-01-13 15:09:00 UTC",
        "2019/01/13 15:09",
        "1547392140",
        "1547392140000",
        "20190113150900",
        "Sun Jan 13 15:09:00 +0000 2019",
        "1/13/19 3:09 PM",
        "13.01.2019 15:09",
        "13 Jan 2019 15:09",
    ],
)
def test_times(text):
    assert times(text) == [datetime(2019, 1, 13, 15, 9, tzinfo=UTC)]


def test_times_in_one_column_may_differ_in_form():
    texts = "2024-03-13T12:00:00+02:00", "2024-03-13T10:00:00Z", "2024-03-13 11:00", "2024-03-13T11:00:00"
    assert set(times(*texts, timezone="Europe/Paris")) == {datetime(2024, 3, 13, 10, tzinfo=UTC)}


def test_one_clear_date_settles_the_order_for_all():
    assert times(*["03/04/2024"] * 999, "13/04/2024")[0].month == 4
    assert times("03/04/2024", datetime_format="%m/%d/%Y")[0].month == 3


def test_clock_changes():
    skipped, repeated = times("2024-03-31 02:30", "2024-10-27 02:30", timezone="Europe/Paris")
    assert (skipped, repeated) == (datetime(2024, 3, 31, 1, 30, tzinfo=UTC), datetime(2024, 10, 27, 0, 30, tzinfo=UTC))


def test_bad_rows_are_quarantined_with_their_numbers():
    bad = ["a,2023-02-30,1,2", ",2024-03-13,1,2", "a,2024-03-13,NaN,2", "a,2024-03-13,95,2", "a,2024-03-13,1"]
    bad += ["a,2024-03-13,1,2,3", "a,2024-03-13,0,0", "", "Zoé,2024-03-15 00:00:00,1,2"]
    result = validated(CLEAN + "\n".join(bad), max_quarantined_share=0.7)
    assert result.quarantine.select("row", "reason").rows() == [
        (5, "unreadable time"),
        (6, "no person id"),
        (7, "no position"),
        (8, "position out of range"),
        (9, "wrong number of fields"),
        (10, "wrong number of fields"),
        (11, "position (0, 0)"),
    ]
    assert result.counts == {"rows": 11, "people": 2, "quarantined": 7, "duplicates": 1, "outside_domain": 0}


def test_rows_outside_the_domain_are_left_out_but_not_quarantined():
    across_the_date_line = Release(bounds=[-40, 150, 0, -170])
    assert validated(CLEAN, release=across_the_date_line).visits["lng"].to_list() == [151]
    counts = validated(CLEAN, release=Release(start=date(2024, 3, 13), days=2)).counts
    assert (counts["outside_domain"], counts["quarantined"]) == (1, 0)
    with pytest.raises(InputError, match="swapped"):
        validated(CLEAN, release=Release(bounds=[2, 48, 3, 49]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (HEADER, "no rows"),
        (HEADER.strip(), "no rows"),
        (HEADER + "secret,03/04/2024,1,2", "day/month or month/day.*datetime_format"),
        (HEADER + "secret,13/04/2024,1,2\nb,04/13/2024,1,2", "mixes"),
        (HEADER + "secret,10:00:00,1,2", "no date"),
        (HEADER + "secret,45364.5,1,2", "spreadsheet"),
        ('[{"uid": "secret"}]', "JSON array"),
        (HEADER + "secret,tomorrow,1,2", "datetime_format"),
        (HEADER + "secret,2024-03-13,139.7,35.7", "swapped"),
        (HEADER + "secret,2024-03-13,5411000,452000", "projected"),
        (HEADER + 'secret,2024-03-13,1,"2\n' + "a,2024-03-13,1,2\n" * 99, "never closes"),
        ("user_id,device_id,time,lat,lng\nsecret,b,2024-03-13,1,2", "'user_id' or 'device_id': set uid_col"),
        ("id,time,lat,lng\nsecret,2024-03-13,1,2", r"set uid_col under \[input\]"),
        ("wer,wann,breite,laenge\nsecret,2024-03-13,1,2", "The columns are 'wer', 'wann'"),
        (FORMS["parquet"][:-20], "Parquet: it is cut short"),
        (FORMS["gzip"][:-20], "gzip: it is cut short"),
        (gzip.compress(b"\n" * (1 << 27), 9), "unpacks to more than"),
        (saved(partial(zipped, 1 << 27)), "unpacks to more than"),
        (FORMS["xlsx"][:-20], "Excel: it is cut short"),
        (saved(partial(workbook, March=TABLE, April=TABLE)), "'March', 'April' all have these columns"),
        (HEADER.strip() + ",x" * 20_000 + "\n", "20,000 columns"),
        (bytes(range(256)) * 9, "not CSV|no header"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_unusable_files_name_the_cause_and_quote_no_data(content, message):
    with pytest.raises(InputError, match=message) as error:
        validated(content)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("content", [b"secret\nother\n", b"secret,1/16\nother,1/4\n"])
def test_a_list_of_people_with_no_header_is_never_quoted(content):
    with pytest.raises(InputError, match="no header") as error:
        read_table(content, LEVELS_COLUMNS)
    assert "secret" not in str(error.value)
