"""Puts one delivery of resources into a store's tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import Any

import duckdb

from fhirqa.records.fhir.bundles import DELETION, NOTICES, PAGE
from fhirqa.records.fhir.completeness import gaps_from, unmet
from fhirqa.records.fhir.entries import TYPES_READ, Entry, base_of
from fhirqa.records.fhir.layout import LAYOUTS
from fhirqa.records.fhir.manifests import Tally
from fhirqa.records.fhir.people import SUBJECT_TYPES, Owners, check_one_person
from fhirqa.records.fhir.removals import deleted, moved, target_of_deletion
from fhirqa.records.fhir.versions import is_later
from fhirqa.records.store.rows import insert
from fhirqa.records.store.source import ROWS_AT_A_TIME, entries_in

GapRow = tuple[str, str, str, str, str, str]

_CHARACTERS_AT_A_TIME = 64 << 20
# The copies that a delivery ($1) replaces, unless they prove to be later versions.
_REPLACED = """
CREATE TEMP TABLE replaced AS
WITH held AS NOT MATERIALIZED (
    SELECT resources.rowid AS place, * EXCLUDE (json) FROM resources JOIN groups USING (grp)
),
fresh AS (SELECT DISTINCT patient FROM groups WHERE delivery = $1 AND patient <> ''),
earlier AS (SELECT DISTINCT delivery, origin, patient FROM groups WHERE delivery < $1 AND patient <> ''),
-- Deliveries with a patient in common, and those with none at all, come from the same system as this one.
related AS (
    SELECT delivery FROM groups GROUP BY delivery
    HAVING bool_or(patient IN (FROM fresh)) OR bool_and(patient = '') OR NOT EXISTS (FROM fresh)
),
-- A bundle about another patient keeps its own drugs and places.
apart AS (SELECT delivery, origin FROM earlier WHERE patient NOT IN (FROM fresh) AND EXISTS (FROM fresh))
SELECT old.place AS old, new.place AS new, old.updated AS was, new.updated AS is_now, old.patient = '' AS is_shared
FROM (FROM held WHERE delivery < $1) AS old JOIN (FROM held WHERE delivery = $1) AS new USING (type, id, patient)
WHERE old.patient <> '' OR starts_with(type, 'fhirqa-')
    OR (old.delivery IN (FROM related) AND (old.delivery, old.origin) NOT IN (SELECT (delivery, origin) FROM apart))
"""
# The records of a delivery ($1) whose ids other patients have too, with those others.
_CONTESTED = """
SELECT type || '/' || id FROM resources JOIN groups USING (grp) WHERE patient <> '' GROUP BY type, id
HAVING min(patient) <> max(patient) AND max(delivery) = $1 AND (min(delivery) < $1 OR min(updated) <> max(updated))
"""


class Writer:
    def __init__(self, database: duckdb.DuckDBPyConnection) -> None:
        self._database = database
        self._delivery, self._next_group = self._row(
            "SELECT coalesce(max(delivery), 0) + 1, coalesce(max(grp), 0) + 1 FROM groups"
        )
        self._contained: list[Entry] = []
        self._notices = 0  # these are no resources of the user's
        self.partial: Sequence[GapRow] = []  # what this delivery's files say that they lack

    def _row(self, query: str, *parameters: Any) -> Any:
        return self._database.execute(query, parameters).fetchall()[0]

    def append(self, entries: Iterable[Entry], progress: Callable[[int], None] = lambda _: None) -> int:
        """DuckDB writes one batch while the next is read."""
        count, remaining = 0, iter(entries)
        with ThreadPoolExecutor(1) as thread:
            writing = thread.submit(self._write, {})
            while any(tables := self._batch(remaining)):
                writing.result()
                writing = thread.submit(self._write, dict(zip(("groups", "resources", "names"), tables, strict=True)))
                progress(count := count + len(tables[1]))
            writing.result()
        return count - self._notices

    def _write(self, tables: dict[str, list[Any]]) -> None:
        for table, rows in tables.items():
            insert(self._database, table, rows)

    def _batch(self, entries: Iterable[Entry]) -> tuple[list[Any], list[Any], list[Any]]:
        groups: dict[tuple[str, str, str, str, str], int] = {}
        resources, names, size = [], [], 0
        for entry in islice(entries, ROWS_AT_A_TIME):
            if entry.is_contained:
                self._contained.append(entry)
                continue
            self._notices += entry.type in NOTICES
            is_patient = entry.type == "Patient"
            key = (
                entry.origin,
                entry.url and base_of(entry.url),
                entry.type,
                entry.subject,
                entry.id if is_patient else "",
            )
            group = groups.setdefault(key, self._next_group + len(groups))
            resources.append((group, entry.id, entry.url, entry.stamp, entry.json))
            if not entry.subject and not is_patient and entry.type in TYPES_READ:
                names += [(name, group, entry.id) for name in entry.names]
            if (size := size + len(entry.json)) > _CHARACTERS_AT_A_TIME:
                break
        self._next_group += len(groups)
        return [(group, self._delivery, *key) for key, group in groups.items()], resources, names

    def settle(self, gaps: list[GapRow]) -> int:
        """Gives each group its patient and removes what is replaced, of which it returns the number."""
        owners = self._assign_patients()
        query = "DELETE FROM gaps WHERE (origin, patient) IN (SELECT (origin, patient) FROM groups WHERE delivery = ?)"
        self._database.execute(query, [self._delivery])
        insert(self._database, "gaps", gaps)
        # Before any are replaced, as a manifest counts what was sent.
        query = "SELECT delivery, origin, type, count(*) FROM resources JOIN groups USING (grp) GROUP BY ALL"
        tally = self._database.execute(query).fetchall()
        count = (self._replace() if self._delivery > 1 else 0) + self._remove()
        if count:
            self._database.execute("DELETE FROM groups WHERE grp NOT IN (SELECT grp FROM resources)")
            self._database.execute("DELETE FROM names WHERE grp NOT IN (SELECT grp FROM groups)")
        self._note_partial_charts(owners, tally)
        return count

    def _assign_patients(self) -> Owners:
        people = entries_in(self._database, "type = 'Patient'", [])
        copies: dict[str, list[Entry]] = defaultdict(list)
        for entry in people:
            copies[entry.id].append(entry)
        for versions in copies.values():
            if len(versions) > 1:
                check_one_person(versions)
        # Other subjects matter only where a reference does not show its type, and Conditions only to old Goals.
        (has_goals,) = self._row(
            "SELECT count(*) FROM groups WHERE type = 'Goal' AND patient = '' AND subject NOT LIKE 'Patient/%'"
        )
        query = """SELECT type, id, url, subject, origin, '', delivery FROM resources JOIN groups USING (grp)
            WHERE list_contains(?, type) AND (url LIKE 'urn:%' OR type = 'Condition')"""
        types = sorted(SUBJECT_TYPES - {"Patient"} - (set() if has_goals else {"Condition"}))
        others = [Entry(*row) for row in self._database.execute(query, [types]).fetchall()]
        owners = Owners([*people, *others, *self._contained])
        adopted = [one for one in owners.patients if one.is_contained]
        for entry in adopted:
            entry.is_contained = False
        self.append(adopted)
        # Records of earlier deliveries may have waited for their Patient.
        query = """SELECT DISTINCT delivery, origin, base, type = 'Goal', subject
            FROM groups WHERE patient = '' AND subject <> ''"""
        rows = [
            (
                delivery,
                origin,
                base,
                int(is_goal),
                subject,
                owners.of(
                    Entry("Goal" if is_goal else "", "", base and f"{base}/Any/1", subject, origin, "", delivery)
                ),
            )
            for delivery, origin, base, is_goal, subject in self._database.execute(query).fetchall()
        ]
        self._database.execute(
            "CREATE TEMP TABLE owners (delivery INT, origin TEXT, base TEXT, is_goal INT, subject TEXT, patient TEXT)"
        )
        insert(self._database, "owners", rows)
        self._database.execute("""UPDATE groups SET patient = owners.patient FROM owners
            WHERE (groups.delivery, groups.origin, groups.base, groups.subject)
                = (owners.delivery, owners.origin, owners.base, owners.subject)
            AND (groups.type = 'Goal') = (owners.is_goal = 1) AND groups.patient = ''""")
        return owners

    def _replace(self) -> int:
        database = self._database
        database.execute(_REPLACED, [self._delivery])
        pairs = database.execute("SELECT DISTINCT was, is_now FROM replaced WHERE was <> is_now").fetchall()
        database.execute("CREATE TEMP TABLE versions (was TEXT, is_now TEXT, step INT)")
        insert(self._database, "versions", [(old, new, is_later(new, old) - is_later(old, new)) for old, new in pairs])
        database.execute("""CREATE TEMP TABLE steps AS SELECT old, new, is_shared, coalesce(step, 0) AS step
            FROM replaced LEFT JOIN versions USING (was, is_now)""")
        # Copies that differ, with no version to order them, both stay: charts choose among them as they do in files.
        (count,) = self._row("""
            WITH digests AS MATERIALIZED (SELECT rowid AS place, hash(json) AS digest FROM resources)
            DELETE FROM resources WHERE rowid IN (
                SELECT new FROM steps WHERE step < 0
                UNION SELECT old FROM steps JOIN digests AS a ON a.place = old JOIN digests AS b ON b.place = new
                WHERE step > 0 OR (step = 0 AND (is_shared OR a.digest = b.digest)))""")
        return int(count)

    def _held(self, references: list[str]) -> dict[Entry, tuple[str, int]]:
        """Each copy of these resources, with its patient and its row."""
        query = """SELECT type, id, url, subject, origin, json, delivery, false, updated, patient, resources.rowid
            FROM resources JOIN groups USING (grp) WHERE type || '/' || id IN (SELECT unnest(?))"""
        rows = self._database.execute(query, [references]).fetchall() if references else []
        return {Entry(*row[:-2]): row[-2:] for row in rows}

    def _remove(self) -> int:
        """Deletions are kept, so that an older export cannot bring a record back."""
        deletions = entries_in(self._database, "type = ?", [DELETION])
        named = self._held(sorted(set(map(target_of_deletion, deletions))))
        contested = self._held([row[0] for row in self._database.execute(_CONTESTED, [self._delivery]).fetchall()])
        rows = [named[one][1] for one in deleted(deletions, ((one, own[0]) for one, own in named.items()))]
        rows += [contested[one][1] for one in moved((one, own[0]) for one, own in contested.items() if own[0])]
        if rows:
            self._database.execute("DELETE FROM resources WHERE rowid IN (SELECT unnest(?))", [rows])
        return len(set(rows))

    def _note_partial_charts(self, owners: Owners, tally: Tally) -> None:
        """A notice stands until the missing pages come, or a load replaces all that came with it for that patient."""
        database, reasons = self._database, unmet(entries_in(self._database, "type = ?", [PAGE]), tally)
        keys = {entry: f"{PAGE} {entry.delivery} {entry.id}" for entry in reasons}
        database.execute(
            f"""DELETE FROM gaps WHERE starts_with(origin, '{PAGE} ') AND (
                origin NOT IN (SELECT unnest($2::TEXT[]))
                OR patient IN (SELECT patient FROM groups WHERE delivery = $1 AND type = 'Patient')
                AND (patient, split_part(origin, ' ', 2)) NOT IN (SELECT (patient, delivery::TEXT) FROM groups))""",
            [self._delivery, list(keys.values())],
        )

        @cache
        def origins() -> dict[str, set[str]]:
            query = "SELECT origin, list(DISTINCT patient) FROM groups WHERE patient <> '' GROUP BY origin"
            return {origin: set(patients) for origin, patients in database.execute(query).fetchall()}

        fresh = {entry: reason for entry, reason in reasons.items() if entry.delivery == self._delivery}
        rows = [
            (keys[entry], patient, name, gap.what, gap.reason, gap.extent.value)
            for entry, patient, name, gap in gaps_from(fresh, owners, origins)
        ]
        insert(self._database, "gaps", rows)
        self.partial = rows

    def totals(self) -> tuple[int, int, int]:
        """Resources, patients, and this delivery's records that belong to no patient."""
        query = """SELECT count(*), count(DISTINCT nullif(patient, '')),
            count(*) FILTER (patient = '' AND delivery = ? AND list_contains(?, type))
            FROM resources JOIN groups USING (grp) WHERE NOT starts_with(type, 'fhirqa-')"""
        resources, patients, orphans = self._row(query, self._delivery, list(LAYOUTS))
        return resources, patients, orphans
