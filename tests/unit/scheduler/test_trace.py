"""Reading a trace, as people and spreadsheets save it."""

import gzip

import pytest
from kilonova.scheduler.replay import trace
from kilonova.scheduler.replay.trace import TraceError, read_trace

HEADER = "time,event,server,VCPU,MEMORY_MB,PGPU\n"
CLEAN = HEADER + "0,create,a,2,4096,0\n5,create,b,4,8192,1\n9,delete,a,2,4096,0\n"
SMALL, LARGE = (("MEMORY_MB", 4096), ("VCPU", 2)), (("MEMORY_MB", 8192), ("PGPU", 1), ("VCPU", 4))
SAVED = {
    "clean": CLEAN.encode(),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": ("sep=;\n" + CLEAN.replace(",", ";").replace("4096", "4096,00")).encode(),
    "title and gaps": ("Trace, May\n,,\n" + CLEAN.replace("\n", ",,\n,,,,\n")).encode(),
    "quoted": "\n".join(f'"{row}"'.replace(",", '","') for row in CLEAN.split()).encode(),
    "typed": CLEAN.title().replace(",A,", ",a,").replace(",B,", ",b,").replace(",", ", ").encode(),
    "blanks": (HEADER + "0,create,a,2,4096\n5.0,create,b,4,8192.0,1\n9,delete,a").encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(data, name="trace.csv"):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_trace(tmp_path / name)

    return read


@pytest.mark.parametrize("form", SAVED)
def test_every_way_to_save_a_trace_reads_the_same(read, form):
    found = read(SAVED[form])
    assert [event[1:] for event in found.events] == [
        (0, True, "a", SMALL),
        (5, True, "b", LARGE),
        (9, False, "a", SMALL),
    ]
    assert found.sizes == [SMALL, LARGE]


def test_gzipped_trace_reads_the_same(read):
    assert read(gzip.compress(CLEAN.encode()), "trace.csv.gz") == read(CLEAN)


@pytest.mark.parametrize(
    "data", [CLEAN.encode(), gzip.compress(CLEAN.encode())[:-12]], ids=["plain", "cut short"]
)
def test_broken_gzip_is_named(read, data):
    with pytest.raises(TraceError, match=r"trace\.gz: is not a whole gzip file"):
        read(data, "trace.gz")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("9,craete,c,1,1,0", "Did you mean"),
        ("9,create,b,1,1,0", "exists since line 4"),
        ("9,delete,a,1,1,0", "does not exist"),
        ("9,create,,1,1,0", "has no name"),
        ("9,create,c,0,0,0", "asks for nothing"),
        ("9,create,c,-1,1,0", "VCPU is .* whole number"),
        ("9,create,c,1.5,1,0", "VCPU is .* whole number"),
        ('9,create,c,1,"4,096",0', "MEMORY_MB is .* no separator"),
        ("9,create,c,1,4.000,0", "MEMORY_MB is .* no separator"),
        ("9,create,c,1,1,0,7", "column that has no name"),
        ("8,create,c,1,1,0", "Sort by time"),
        ("noon,create,c,1,1,0", "plain number of seconds"),
        ("nan,create,c,1,1,0", "plain number of seconds"),
        ('"1,200",create,c,1,1,0', "plain number of seconds"),
    ],
)
def test_bad_row_is_named_by_its_line(read, row, cause):
    with pytest.raises(TraceError, match=rf"trace\.csv, line 6: .*{cause}"):
        read(f"A title\n{CLEAN}{row}\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no header"),
        (HEADER, "has no events"),
        ("time,event,server\n0,create,a", "line 1: there is no column for a resource class"),
        ("time,event,server,VCPUS\n", "line 1: .*VCPU"),
        ("time,event,server,VCPU,vcpu\n", "line 1: .*twice"),
    ],
)
def test_bad_header_is_named(read, text, cause):
    with pytest.raises(TraceError, match=cause):
        read(text)


@pytest.mark.parametrize("limit", ["MAX_EVENTS", "MAX_SIZES"])
def test_trace_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(trace, limit, 1)
    with pytest.raises(TraceError, match="line 3: a trace has at most 1 "):
        read(CLEAN)
