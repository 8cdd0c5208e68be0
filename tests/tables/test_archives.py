"""A compressed table is told by its content, and a damaged one is never read in part."""

import bz2
import gzip
import io
import lzma
import zipfile

import pytest
from xopen import xopen

import quenched as qn

Y = [(7 * i) % 101 for i in range(400)]
TEXT = ("a,y\n" + "".join(f"{i % 13}.5,{y}\n" for i, y in enumerate(Y))).encode()


def zipped(content, names=("a.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


def zstandard(content):
    buffer = io.BytesIO()
    with xopen(buffer, "wb", format="zst", threads=0) as stream:
        stream.write(content)
    return buffer.getvalue()


STREAMS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress, "zstandard": zstandard}
PACKERS = STREAMS | {"zip": zipped}


@pytest.mark.parametrize("kind", PACKERS)
@pytest.mark.parametrize("name", ["table.csv", "table.gz"])
def test_the_name_does_not_matter(kind, name, tmp_path):
    (tmp_path / name).write_bytes(PACKERS[kind](TEXT))
    assert qn.read_table(tmp_path / name).y.tolist() == Y


@pytest.mark.parametrize("kind", STREAMS)
def test_joined_streams_are_read_to_the_end(kind):
    assert qn.read_table(io.BytesIO(STREAMS[kind](TEXT[:999]) + STREAMS[kind](TEXT[999:]))).y.tolist() == Y


@pytest.mark.parametrize("kind", PACKERS)
@pytest.mark.parametrize("lost", [3, 100])
def test_an_archive_cut_short_is_refused(kind, lost):
    with pytest.raises(qn.InputError, match=r"an archive.*damaged"):
        qn.read_table(io.BytesIO(PACKERS[kind](TEXT)[:-lost]))


def test_what_a_zip_may_hold():
    assert qn.read_table(io.BytesIO(zipped(TEXT, ["d/", "d/a.csv", "__MACOSX/d/._a.csv"]))).y.tolist() == Y
    for names, message in [(["a.csv", "b.csv"], r"several files \(a.csv, b.csv\)"), (["content.xml"], "OpenDocument")]:
        with pytest.raises(qn.InputError, match=message):
            qn.read_table(io.BytesIO(zipped(TEXT, names)))
