"""The byte-exact vectors that every client shares."""

import contextlib
import json
import math

import numpy as np
import pytest

from harness import REPOSITORY
from robustgd import Refused, frame
from robustgd.upload import Upload

VECTORS = json.loads((REPOSITORY / "transport/testdata/frames.json").read_text())


def each(vectors):
    return pytest.mark.parametrize("vector", vectors, ids=[vector["name"] for vector in vectors])


@each(VECTORS["valid"])
def test_frames_are_written_and_read_exactly(vector):
    expected = frame.Frame(
        **{key: vector[key] for key in ("round", "total", "offset", "ack", "finished")},
        values=np.array(vector["values"], np.float32),
        loss=math.nan if vector["loss"] is None else vector["loss"],
        lineage=frame.lineage_tag(vector["lineage_text"]) if "lineage" in vector else 0,
        examples=vector.get("examples", 0),
    )
    if vector["type"] == 1:  # clients write only float32
        assert expected.encode().hex() == vector["hex"]
    np.testing.assert_equal(frame.decode(bytes.fromhex(vector["hex"])), expected)


@each(VECTORS["invalid"])
def test_invalid_frames_are_refused(vector):
    with pytest.raises(ValueError, match="frame"):
        frame.decode(bytes.fromhex(vector["hex"]))


def test_only_an_answer_about_the_transfer_moves_its_place():
    upload = Upload("a", 0, "lineage", np.zeros(10, np.float32))
    for code, received, held in [("out_of_order", 3, 0), (None, 6, 6), ("busy", 0, 6), ("out_of_order", 4, 4)]:
        answer = {"ok": not code, "round": 0, "received": received} | ({"code": code, "message": ""} if code else {})
        with pytest.raises(Refused) if code else contextlib.nullcontext():
            upload.note_answer(answer)
        assert upload.held == held
