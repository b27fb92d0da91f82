import gzip
import random
import zlib

import brotli
import pytest

from assay.capture import limits
from assay.capture.encoding import zstd
from assay.errors import InvalidInput, TooLarge
from tests.capture.recordings import decompress

COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress, "br": brotli.compress}
TEXT = b'{"batch": []}' * 100


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_body_is_read_up_to_the_limit_and_no_further(name, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BODY_BYTES", len(TEXT))
    assert decompress(COMPRESSORS[name](TEXT), f" {name.upper()}") == TEXT
    with pytest.raises(TooLarge):
        decompress(COMPRESSORS[name](TEXT * 100), name)


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_damaged_body_is_refused(name):
    for body in (COMPRESSORS[name](TEXT)[:-3], TEXT):
        with pytest.raises(InvalidInput, match=f"not valid {name}"):
            decompress(body, name)


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_body_of_many_pieces_comes_out_whole(name):
    body = random.Random(1).randbytes(150_000) + bytes(400_000)
    assert decompress(COMPRESSORS[name](body), name) == body


def test_an_unknown_encoding_names_the_known_ones():
    with pytest.raises(InvalidInput, match="gzip, deflate, zstd, br"):
        decompress(TEXT, "lz4")
