"""A census in shards: each holds some people, with their events packed a topic at a time."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from threading import Lock

import orjson

from fhirqa.records.census import Member, member_of, topic_of
from fhirqa.records.kept import in_order
from fhirqa.records.model.chart import Event, Section
from fhirqa.records.model.values import making_many
from fhirqa.records.packing import EVENTS, PATIENTS, pack, read_gaps, read_span, unpack, write_gaps

RECORDS_IN_A_SHARD = 120_000
_EVENTS_CACHED = 300_000  # about 150 MB

# One topic's events in one shard: for each member who has any, their places in the chart, and the events.
_Tile = dict[int, tuple[list[int], list[Event]]]


@dataclass(frozen=True)
class PackedShard:
    members: bytes
    topics: bytes  # the first event of each, with its key, its patient and its place
    tiles: dict[int, bytes]  # by the topic's key

    def opened(self) -> "Shard":
        return Shard(self.members, lambda: self.topics, lambda keys: self.tiles)


@dataclass(frozen=True, eq=False)
class Shard:
    members: bytes
    topics: Callable[[], bytes]
    tiles: Callable[[Collection[int]], Mapping[int, bytes]]  # at least those of these keys that it has


@making_many()
def pack_shard(sections: Iterable[Section], skipped: Counter[str]) -> PackedShard:
    """Of whole charts, in the order of their ids. `skipped` has what they leave out, once they are read."""
    members, lacks = [], []
    topics: dict[object, list[tuple[int, int, Event]]] = defaultdict(list)
    for number, section in enumerate(sections):
        members.append(member_of(section))
        lacks.append((write_gaps(section.gaps), EVENTS.write(section.denials)))
        for place, event in enumerate(section.events):
            topics[topic_of(event)].append((number, place, event))
    keyed = {_key(topic): rows for topic, rows in topics.items()}
    firsts = {key: (members[rows[0][0]].patient.id, *rows[0][1:]) for key, rows in keyed.items()}
    patients, spans = PATIENTS.write(one.patient for one in members), [(one.first, one.last) for one in members]
    return PackedShard(
        pack(patients=patients, spans=spans, lacks=lacks, skipped=skipped),
        _pack_topics(firsts),
        {key: _pack_tile(rows) for key, rows in keyed.items()},
    )


def _key(topic: object) -> int:
    """The same in every process."""
    return int.from_bytes(blake2b(orjson.dumps(topic, default=sorted), digest_size=8).digest(), signed=True)


def _pack_tile(rows: list[tuple[int, int, Event]]) -> bytes:
    numbers, places, events = zip(*rows, strict=True)
    return pack(counts=list(Counter(numbers).items()), places=places, events=EVENTS.write(events))


def _unpack_tile(packed: bytes) -> _Tile:
    own = unpack(packed)
    places, events = own["places"], EVENTS.read(own["events"])
    tile, start = {}, 0
    for number, count in own["counts"]:
        tile[number] = places[start : start + count], events[start : start + count]
        start += count
    return tile


def _pack_topics(firsts: Mapping[int, tuple[str, int, Event]]) -> bytes:
    keys = sorted(firsts, key=lambda key: firsts[key][:2])
    return pack(
        keys=keys, firsts=[firsts[key][:2] for key in keys], events=EVENTS.write(firsts[key][2] for key in keys)
    )


@making_many()
def merged_topics(packed: Iterable[bytes]) -> bytes:
    """Of several shards. Each topic has its first event, so neither they nor their order depend on the sharding."""
    firsts: dict[int, tuple[str, int, Event]] = {}
    for own in map(unpack, packed):
        for key, (patient, place), event in zip(own["keys"], own["firsts"], EVENTS.read(own["events"]), strict=True):
            if key not in firsts or patient < firsts[key][0]:
                firsts[key] = patient, place, event
    return _pack_topics(firsts)


class ShardedCensus:
    """`topics` are those of all the shards merged, where that has been done already."""

    @making_many()
    def __init__(self, shards: Sequence[Shard], topics: bytes | None = None) -> None:
        own = unpack(topics or merged_topics(shard.topics() for shard in shards))
        self._keys: list[int] = own["keys"]
        self.topics: list[Event] = EVENTS.read(own["events"])
        self.members: list[Member] = []
        self.skipped = Counter[str]()
        self._homes: dict[str, tuple[Shard, int, Section]] = {}
        for shard in shards:
            self._add_members(shard)
        self.members.sort(key=lambda one: one.patient.id)
        self._cache = _TileCache()

    def _add_members(self, shard: Shard) -> None:
        own = unpack(shard.members)
        self.skipped.update(own["skipped"])
        rows = zip(PATIENTS.read(own["patients"]), own["spans"], own["lacks"], strict=True)
        for number, (patient, span, (gaps, denials)) in enumerate(rows):
            self.members.append(Member(patient, *read_span(span)))
            self._homes[patient.id] = shard, number, Section(patient, (), read_gaps(gaps), tuple(EVENTS.read(denials)))

    def sections(self, topics: Collection[int], patients: Sequence[str]) -> Iterator[Section]:
        keys = {self._keys[topic] for topic in topics}
        homes = list(map(self._homes.__getitem__, patients))
        waiting = Counter(shard for shard, _, _ in homes)
        held: dict[Shard, _Tile] = {}  # only while some of their members are waiting
        for shard, number, empty in homes:
            if shard not in held:
                held[shard] = _joined(self._cache.tiles(shard, keys))
            events = in_order(*held[shard].get(number, ((), ())))
            waiting[shard] -= 1
            if not waiting[shard]:
                del held[shard]
            yield Section(empty.patient, events, empty.gaps, empty.denials)

    def forget(self) -> None:
        """Empties the cache of events."""
        self._cache = _TileCache()


def _joined(tiles: Iterable[_Tile]) -> _Tile:
    whole: _Tile = defaultdict(lambda: ([], []))
    for tile in tiles:
        for number, (places, events) in tile.items():
            own = whole[number]
            own[0].extend(places)
            own[1].extend(events)
    return whole


class _TileCache:
    """The tiles that were last used. One that a shard lacks is held as empty, so that it is not looked for again."""

    def __init__(self) -> None:
        self._tiles: OrderedDict[tuple[Shard, int], _Tile] = OrderedDict()
        self._size, self._lock = 0, Lock()

    def tiles(self, shard: Shard, keys: Collection[int]) -> list[_Tile]:
        with self._lock, making_many():
            missing = [key for key in keys if (shard, key) not in self._tiles]
            packed = shard.tiles(missing) if missing else {}
            for key in missing:
                self._tiles[shard, key] = tile = _unpack_tile(packed[key]) if key in packed else {}
                self._size += _size(tile)
            for key in keys:
                self._tiles.move_to_end((shard, key))
            found = [self._tiles[shard, key] for key in keys]
            while self._size > _EVENTS_CACHED:
                self._size -= _size(self._tiles.popitem(last=False)[1])
            return found


def _size(tile: _Tile) -> int:
    return 1 + sum(len(places) for places, _ in tile.values())
