from hypothesis import given
from hypothesis import strategies as st

from treesynth.protocol import Command, decode, encode

PAYLOADS = st.integers(0, 2**40 - 1)
TAGS = st.integers(0, 127)


def test_the_bytes_of_a_frame_never_change():
    """Boards keep their bitstreams while the host is upgraded."""
    assert encode(Command.PREDICT, 5, 0x1234, 16).hex(" ") == "81 00 24 34 05 66 35 0c"


@given(TAGS, PAYLOADS, st.binary(), st.binary())
def test_a_frame_is_found_amid_junk(tag, payload, before, after):
    received = before + encode(Command.PREDICT, tag, payload, 40) + after
    assert list(decode(received, Command.PREDICT, 40)) == [(tag, payload)]
    assert not list(decode(received, Command.IDENTIFY, 40))


@given(TAGS, PAYLOADS, st.integers(0, 10), st.binary(max_size=2))
def test_damage_to_one_frame_spares_the_next(tag, payload, place, junk):
    frame = encode(Command.PREDICT, tag, payload, 40)
    damaged = frame[:place] + junk + frame[place + 1 :]
    found = list(decode(damaged + encode(Command.PREDICT, 1, 2, 40), Command.PREDICT, 40))
    assert found == [(tag, payload)] * (frame in damaged) + [(1, 2)]
