"""Small inputs, with markup wherever a person's text can be."""

import html
import re

from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.mapper import Mapper
from fhirqa.mapper.review.sheet import ReviewSheet
from fhirqa.web.review.mapping_decisions import Review

MARKUP = "<b id=x>\"bold'</b>"
_CELL = '"' + MARKUP.replace('"', '""') + '"'

PAIRS = f"""concept,best_match,similar,similarity,domain,side,by,encoder,method,remark
Cough,cough,,0.99,condition,coded,visit,e,verified,keep me
Cough,cough,,0.99,condition,coded,record,e,verified,
Fever,Pyrexia,,0.8,condition,text,visit,e,verified,
Rash,{_CELL},,0.4,condition,text,visit,e,verified,
"""
LOINC = """LOINC_NUM,LONG_COMMON_NAME,EXAMPLE_UCUM_UNITS
2345-7,Glucose [Mass/volume] in Serum or Plasma,mg/dL
2350-7,Glucose [Mass/volume] in Urine,mg/dL
2951-2,Sodium [Moles/volume] in Serum or Plasma,mmol/L
2823-3,Potassium [Moles/volume] in Serum or Plasma,mmol/L
"""
SHEET = f"""name,specimen,units,review status,loinc,comment,bench
Glucose,Serum,mg/dL,suggested,2345-7,,B1
Glucose,Urine,mg/dL,suggested,2345-7,,B2
ZQ7,Serum,mmol/L,no match,,,B3
{_CELL},{_CELL},,suggested,2951-2,{_CELL},B4
"""


def result(number, name, value, unit, time, patient="p"):
    return {
        "resourceType": "Observation",
        "id": f"o{number}",
        "status": "final",
        "subject": {"reference": f"Patient/{patient}"},
        "code": {"text": name},
        "effectiveDateTime": time,
        "valueQuantity": {"value": value, "unit": unit},
    }


def odd_chart():
    return [
        {"resourceType": "Patient", "id": "p", "gender": "female", "name": [{"text": MARKUP}]},
        result(1, "Left calf circumference", 130, "mm", "2024-01-01"),
        result(2, "Right calf circumference", 80, "mm", "2024-01-01"),
        result(3, "Body weight", 60, "kg", "2023-01-01"),
        result(4, "Body weight", 140, "lb", "2024-01-01"),
        result(5, "Body weight", 90, "kg", "2030-01-01"),
        result(6, "Ferritin", 30, MARKUP, "2023-01-01"),
        result(7, "Ferritin", 40, MARKUP, "2024-01-01"),
        result(8, MARKUP, 1, "g", "2024-01-01"),
    ]


def shifted_charts():
    """Two patients whose dates were moved into the future, by different amounts."""

    def patient(own_id, name, number, born):
        own = {"name": [{"text": name}], "identifier": [{"value": number}], "gender": "female", "birthDate": born}
        return {"resourceType": "Patient", "id": own_id} | own

    return [
        patient("early", "Ada Quill", "70011", "2080-02-03"),
        patient("late", "Adele Marsh", "70012", "2110-04-05"),
        result(1, "Potassium", 3.1, "mmol/L", "2150-01-10T21:30:00-05:00", "early"),
        result(2, "Potassium", 4.2, "mmol/L", "2150-01-11T06:15:00-05:00", "early"),
        result(3, "Potassium", 5.3, "mmol/L", "2150-01-11T22:45:00-05:00", "early"),
        result(4, "Potassium", 3.9, "mmol/L", "2180-07-01T08:00:00-04:00", "late"),
    ]


def found(pattern, response):
    assert response.status_code == 200, response.text
    return [html.unescape(one) for one in re.findall(pattern, response.text, re.DOTALL)]


def review_of(sheet):
    index = LoincIndex.open(sheet.with_name("loinc.csv"))
    return Review(ReviewSheet(sheet, index), Mapper(index, encoder=None))
