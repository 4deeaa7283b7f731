"""qa patients"""

from fhirqa.commands import options
from fhirqa.commands.terminal import print_json, print_table, warn


def patients(
    data: options.Data = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """List who is in the data."""
    with options.opened(data) as dataset:
        rows = [
            {
                "id": one.id,
                "name": one.name,
                "gender": one.gender,
                "born": one.birth and one.birth.date,
                "died": one.death.date if one.death else "yes" if one.deceased else None,
                "records": dataset.record_count(one),
            }
            for one in dataset.patients
        ]
    if as_json:
        for row, one in zip(rows, dataset.patients, strict=True):
            print_json(row | {"identifiers": one.identifiers})
    elif rows:
        print_table([key.capitalize() for key in rows[0]], [list(row.values()) for row in rows])
    else:
        warn("There is no patient in the data.")
