"""Folders, lists and archives, as people really make them."""

import io
import os
import struct
import tarfile
import tracemalloc
import unicodedata
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signqa import images
from signqa.errors import BadImage, SignqaError
from signqa.images import image_id
from signqa.precompute import archives, sources
from signqa.precompute.files import Entry
from tests.precompute.helpers import names, photo, run, write

NAME = "Hà Nội/biển hiệu.JPG"
NFD = unicodedata.normalize("NFD", NAME)
STRAYS = {"Thumbs.db": b"x", ".DS_Store": b"x", "__MACOSX/._a.jpg": b"x", ".cache/b.jpg": b"x"}
CORPUS = {NFD: photo(0), "a.png": photo(1), "sub/100% #1!.png": photo(2), **STRAYS}
EXPECTED = {
    NAME: image_id(photo(0)),
    "a.png": image_id(photo(1)),
    "sub/100% #1!.png": image_id(photo(2)),
}


class RawName(zipfile.ZipInfo):
    """Written with no flag for its encoding, as by macOS and Windows."""

    def __init__(self, raw):
        super().__init__("placeholder")
        self.__class__.raw = raw

    def _encodeFilenameFlags(self):
        return self.raw, self.flag_bits


def make_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def make_tar(path, files, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize("kind", ["folder", "list", "ZIP", "tar", "tar.gz", "tar.xz"])
def test_every_source_gives_the_same_names_and_is_skipped_next_time(kind, tmp_path, tiny):
    source = tmp_path / f"corpus.{kind}"
    if kind == "folder":
        write(source, CORPUS)
    elif kind == "list":
        # From Windows: a byte order mark, CRLF, backslashes, quotes, and composed letters.
        lines = [NAME.replace("/", "\\"), '"a.png"', "", "./sub/", "Thumbs.db "]
        write(tmp_path, {**CORPUS, source.name: "\r\n".join(lines).encode("utf-8-sig")})
    elif kind == "ZIP":
        make_zip(source, {**CORPUS, "album.jpg/": b""})
    else:
        make_tar(source, CORPUS, f"w:{kind[4:]}")
    assert run([source], tmp_path / "store", tiny) == (3, 0, {})
    assert names(tmp_path / "store") == EXPECTED
    assert run([source], tmp_path / "store", tiny) == (0, 3, {})
    assert sum(sources.counts([str(source)])) == 3


@pytest.mark.parametrize(
    ("raw", "true_name"),
    [
        (NFD.encode(), None),
        ("Hà Nô\u0323i\\biê\u0309n hiê\u0323u.JPG".encode("cp1258"), None),
        (b"H\x85 N?i/bi?n hi?u.JPG", NAME),
    ],
    ids=["macOS", "Windows", "WinRAR"],
)
def test_zip_names_in_any_encoding(raw, true_name, tmp_path, tiny):
    member = RawName(raw)
    if true_name:
        field = struct.pack("<BI", 1, zlib.crc32(raw)) + true_name.encode()
        member.extra = struct.pack("<HH", 0x7075, len(field)) + field
    run([make_zip(tmp_path / "a.zip", {member: photo(0)})], tmp_path / "store", tiny)
    assert list(names(tmp_path / "store")) == [NAME]


def test_links_in_a_tar_are_duplicates(tmp_path, tiny):
    path = make_tar(tmp_path / "a.tar", {"x/a.png": photo(0)})
    links = [("hard.png", tarfile.LNKTYPE, "./x/a.png"), ("y/b.png", tarfile.SYMTYPE, "../x/a.png")]
    with tarfile.open(path, "a") as archive:
        for name, kind, target in [*links, ("out.png", tarfile.SYMTYPE, "../outside.png")]:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            archive.addfile(member)
    failed = {f"{path}!/out.png": "it links to no file in the archive"}
    assert run([path], tmp_path / "store", tiny) == (1, 2, failed)
    assert names(tmp_path / "store").keys() == {"x/a.png", "hard.png", "y/b.png"}


@pytest.mark.parametrize("length", [1024, 1100, 1600], ids=["between", "header", "photo"])
def test_a_cut_tar_keeps_what_came_before_and_is_reported(length, tmp_path, tiny):
    path = make_tar(tmp_path / "a.tar", {"a.png": photo(0), "b.png": photo(1)})
    os.truncate(path, length)
    read, _, failed = run([path], tmp_path / "store", tiny)
    assert read == 1
    assert failed[str(path)].startswith("cannot read the archive")


def test_a_member_past_the_limit_is_not_unpacked(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(images, "MAX_BYTES", 1 << 20)
    path = make_zip(tmp_path / "a.zip", {"large.png": bytes(2 << 20), "a.png": photo(0)})
    failed = {f"{path}!/large.png": "the image is larger than the limit of 1 MiB"}
    assert run([path], tmp_path / "store", tiny) == (1, 0, failed)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("archives"), {"a.png": photo(0), NAME: photo(1)}
    paths = [make_zip(folder / "a.zip", files), make_tar(folder / "a.tgz", files, "w:gz")]
    return {path: path.read_bytes() for path in [*paths, make_tar(folder / "a.tar", files)]}


@given(data=st.data())
def test_a_damaged_archive_raises_nothing_else(samples, data):
    path = data.draw(st.sampled_from(sorted(samples)))
    content = bytearray(samples[path])
    content[data.draw(st.integers(0, min(len(content), 3072) - 1))] ^= data.draw(
        st.integers(1, 255)
    )
    path.write_bytes(content)
    for found in archives.members(str(path)):
        try:
            message = found.unpack() and "" if isinstance(found, Entry) else found.reason
        except BadImage as error:
            message = str(error)
        assert "\n" not in str(message)


def test_a_folder_with_links_pipes_and_odd_names(tmp_path, tiny):
    folder = write(tmp_path / "corpus", {os.fsdecode(b"bi\xean.png"): photo(0)})
    (folder / "more").symlink_to(write(tmp_path / "elsewhere", {"a.png": photo(1)}))
    (folder / "loop").symlink_to(folder)
    (folder / "broken.png").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.png")
    failed = {str(folder / "broken.png"): "cannot open the photo: No such file or directory"}
    for store in (tmp_path / "store", (tmp_path / "shards").as_uri()):
        assert run([folder], store, tiny) == (2, 0, failed)
        assert run([folder], store, tiny) == (0, 2, failed)


def test_a_list_reports_its_bad_lines(tmp_path, tiny):
    make_zip(tmp_path / "a.zip", {"b.png": photo(1)})
    lines = b"a.png\ngone.png\na.zip\nftp://localhost/a.png\ns3://me:secret@bucket/a.png"
    write(tmp_path, {"a.png": photo(0), "a.txt": lines, "wide.txt": "a.png".encode("utf-16")})
    read, _, failed = run([tmp_path / "a.txt", tmp_path / "wide.txt"], tmp_path / "store", tiny)
    assert (read, len(failed)) == (2, 4)
    assert "No such file" in failed[str(tmp_path / "gone.png")]
    assert "UTF-8" in failed[str(tmp_path / "wide.txt")]
    assert "secret" not in str(failed)


@pytest.mark.parametrize(("source", "cause"), [("missing", "No such file"), ("empty", "no photos")])
def test_a_useless_source_is_refused_before_a_store_is_made(source, cause, tmp_path, tiny):
    write(tmp_path, {"empty/notes.txt": b""})
    with pytest.raises(SignqaError, match=cause):
        run([tmp_path / source], tmp_path / "store", tiny)
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("kind", ["folder", "txt", "tar"])
def test_listings_are_streamed(kind, tmp_path):
    files = {f"{number:0100}.png": b"" for number in range(2000)}
    source = tmp_path / f"corpus.{kind}"
    if kind == "folder":
        write(source, files)
    elif kind == "txt":
        source.write_text("\n".join(files))
    else:
        make_tar(source, files)
    tracemalloc.start()
    try:
        assert sum(1 for _ in sources.entries([str(source)])) == len(files)
        assert tracemalloc.get_traced_memory()[1] < 100 * len(files)  # less than the names alone
    finally:
        tracemalloc.stop()
