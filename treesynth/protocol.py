"""The frames that pass between the host and a board top, the same in both directions.

    1ccccccc   0xxxxxxx ...   0ttttttt   0kkkkkkk 0kkkkkkk 0kkkkkkk
    command    payload        tag        CRC-21 of all the seven-bit symbols before it

Only a frame's first byte has its top bit set, so a damaged frame never harms the next. The command
gives the length. Numbers go highest symbol first. A reply repeats its request's command and tag.
"""

import math
from collections.abc import Iterator
from enum import IntEnum

from amaranth.lib.crc.catalog import CRC21_CAN_FD

DEFAULT_BAUD = 115_200
SYMBOL_BITS = 7
START = 1 << SYMBOL_BITS
TAGS = 1 << SYMBOL_BITS
WINDOW = TAGS // 2
"""The most requests that may await their replies."""
CRC = CRC21_CAN_FD(SYMBOL_BITS)
CRC_SYMBOLS = 3
IDENTIFY_BITS = 96  # the engine's capacity or zero, above 32 bits of identity


class Command(IntEnum):
    IDENTIFY = 0
    PREDICT = 1
    LOAD_START = 2
    LOAD_WORD = 3


def symbols(bits: int) -> int:
    return math.ceil(bits / SYMBOL_BITS)


def frame_bytes(payload_bits: int) -> int:
    return 2 + symbols(payload_bits) + CRC_SYMBOLS


def _split(number: int, count: int) -> list[int]:
    return [(number >> SYMBOL_BITS * place) % START for place in reversed(range(count))]


def encode(command: Command, tag: int, payload: int = 0, payload_bits: int = 0) -> bytes:
    body = [*_split(payload, symbols(payload_bits)), tag]
    return bytes([START | command, *body, *_split(CRC.compute([command, *body]), CRC_SYMBOLS)])


def decode(received: bytes, command: Command, payload_bits: int) -> Iterator[tuple[int, int]]:
    """The tag and payload of each sound frame with this command."""
    length = frame_bytes(payload_bits) - 1
    for rest in received.split(bytes([START | command]))[1:]:
        body = rest[:length]
        if len(body) == length and max(body) < START and not CRC.compute([command, *body]):
            *payload, tag = body[:-CRC_SYMBOLS]
            yield tag, sum(s << SYMBOL_BITS * place for place, s in enumerate(reversed(payload)))
