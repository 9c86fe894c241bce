import gzip
import random
import sys
import tracemalloc
import zlib

import cramjam
import pytest

from kbroker.protocol import varint
from kbroker.protocol.compression import Codec, compress, decompress, has_all_codecs
from kbroker.protocol.errors import ApiError, Error

DATA = random.Random(1).randbytes(1000) * 200
EXTRA_CODECS = [Codec.SNAPPY, Codec.LZ4, Codec.ZSTD]
CODECS = [Codec.GZIP, *EXTRA_CODECS]


@pytest.mark.parametrize("codec", Codec)
@pytest.mark.parametrize("data", [b"", b"x", DATA], ids=len)
def test_round_trip(codec, data):
    assert decompress(codec, memoryview(compress(codec, memoryview(data)))) == data


def test_snappy_is_read_bare_and_in_xerials_frames():
    bare = b"\x02\x04hi"
    framed = b"\x82SNAPPY\0" + b"\0\0\0\1" * 2 + (b"\0\0\0\4" + bare) * 2
    assert decompress(Codec.SNAPPY, bare) == b"hi"
    assert decompress(Codec.SNAPPY, framed) == b"hihi"
    assert compress(Codec.SNAPPY, b"hi") == framed[:-8]


def test_lz4_blocks_are_independent_as_java_needs():
    assert compress(Codec.LZ4, DATA)[4] & 0x20


def test_gzip_members_are_joined():
    noise = random.Random(2).randbytes(100_000)
    members = [b"a", noise, b"", DATA, b"z"]
    assert decompress(Codec.GZIP, b"".join(map(gzip.compress, members))) == b"".join(members)


def test_work_on_gzip_members_grows_with_their_number_and_not_its_square(monkeypatch):
    fed, real = [], zlib.decompressobj

    class Counting:
        def __init__(self, *arguments):
            self._stream = real(*arguments)

        def decompress(self, data, *arguments):
            fed.append(len(data))
            return self._stream.decompress(data, *arguments)

        def __getattr__(self, name):
            return getattr(self._stream, name)

    def bytes_fed(count):
        fed.clear()
        assert decompress(Codec.GZIP, gzip.compress(b"x") * count) == b"x" * count
        return sum(fed)

    monkeypatch.setattr(zlib, "decompressobj", Counting)
    assert bytes_fed(8000) < 3 * bytes_fed(4000)


@pytest.mark.parametrize("codec", CODECS)
def test_stream_cut_in_its_middle_is_refused(codec):
    packed = compress(codec, DATA[:3000])
    with pytest.raises(ApiError) as refusal:
        decompress(codec, packed[: len(packed) // 2])
    assert refusal.value.code == Error.INVALID_RECORD


@pytest.mark.parametrize("codec", CODECS)
def test_limit_is_exact(codec):
    packed = compress(codec, DATA)
    assert decompress(codec, packed, len(DATA)) == DATA
    with pytest.raises(ApiError, match="more than"):
        decompress(codec, packed, len(DATA) - 1)


@pytest.mark.parametrize("codec", CODECS)
def test_memory_follows_the_limit_and_not_the_data(codec):
    packed = compress(codec, bytes(16 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(ApiError, match="more than"):
            decompress(codec, packed, 1 << 18)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2 << 20


def test_size_that_snappy_declares_is_checked_first():
    declared = varint.unsigned(2**31) + bytes(cramjam.snappy.compress_raw(b"x"))[1:]
    with pytest.raises(ApiError, match="more than"):
        decompress(Codec.SNAPPY, declared)


def test_unknown_codec_is_refused():
    with pytest.raises(ApiError, match="codec 5"):
        decompress(5, b"")


@pytest.mark.parametrize("codec", EXTRA_CODECS)
def test_without_cramjam_gzip_works_and_the_rest_name_the_cure(codec, monkeypatch):
    monkeypatch.setitem(sys.modules, "cramjam", None)
    assert not has_all_codecs()
    assert decompress(Codec.GZIP, compress(Codec.GZIP, DATA)) == DATA
    for operation in (compress, decompress):
        with pytest.raises(ApiError, match="pip install cramjam") as refusal:
            operation(codec, b"x")
        assert refusal.value.code == Error.UNSUPPORTED_COMPRESSION_TYPE
