"""PMML 4.4. Every input is a string, so that a word among numbers is a row's problem and not the engine's error."""

import re
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dynupdate.errors import InputError
from dynupdate.export.description import Description
from dynupdate.export.nodes import BLANK, NUMERAL, Node, call
from dynupdate.export.patients import TOLERANCE
from dynupdate.export.steps import Step

_RENAMED = {
    **{"<": "lessThan", "<=": "lessOrEqual", ">": "greaterThan", ">=": "greaterOrEqual"},
    **{"=": "equal", "<>": "notEqual", "+": "sum", "power": "pow", "lower": "lowercase"},
}
_NAMESPACES = {"xmlns": "http://www.dmg.org/PMML-4_4", "xmlns:data": "http://jpmml.org/jpmml-model/InlineTable"}


def as_pmml(description: Description) -> bytes:
    root = Element("PMML", _NAMESPACES, version="4.4")
    header = SubElement(root, "Header", description=description.title, modelVersion=str(description.version))
    SubElement(header, "Application", name="dynupdate")
    dictionary, steps = SubElement(root, "DataDictionary"), SubElement(root, "TransformationDictionary")
    model = SubElement(root, "RegressionModel", modelName=description.title, functionName="regression")
    schema, output = SubElement(model, "MiningSchema"), SubElement(model, "Output")
    for column in description.inputs:
        SubElement(dictionary, "DataField", _type(is_text=True), name=column.name)
        SubElement(schema, "MiningField", name=column.name)
    target = description.unused_name("predicted_risk")
    SubElement(dictionary, "DataField", _type(is_text=False), name=target)
    SubElement(schema, "MiningField", name=target, usageType="target")
    for step in description.steps:
        field = SubElement(steps, "DerivedField", _type(step.is_text), name=_name_of(step))
        field.attrib |= {"displayName": step.note} if step.note else {}
        field.append(_expression(step.formula))

    sound = call("=", description.problem, BLANK)
    results = [(name, _apply("if", sound, step)) for name, step in description.risks.items()]
    results.insert(1, ("problem", _apply("if", sound, "", description.problem)))
    SubElement(steps, "DerivedField", _type(is_text=False), name="dyn_risk").append(results[0][1])
    SubElement(
        SubElement(model, "RegressionTable", intercept="0"), "NumericPredictor", name="dyn_risk", coefficient="1"
    )
    for name, value in results:
        attributes = _type(name == "problem") | {"name": description.unused_name(name), "feature": "transformedValue"}
        SubElement(output, "OutputField", attributes).append(value)
    model.append(_verification(description))
    indent(root)
    document: bytes = tostring(root, "utf-8", xml_declaration=True)
    if re.search(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]", document):
        raise InputError("PMML cannot hold a control character, and a label or a column's name has one; `map` it away.")
    return document


def _verification(description: Description) -> Element:
    """The invented test patients, which an engine checks by itself."""
    names = [column.name for column in description.inputs]
    names += map(description.unused_name, [*description.risks, "problem"])
    verification = Element("ModelVerification")
    fields, table = SubElement(verification, "VerificationFields"), SubElement(verification, "InlineTable")
    for place, name in enumerate(names):
        tolerances = {"precision": f"{TOLERANCE:g}", "zeroThreshold": f"{TOLERANCE:g}"}
        SubElement(fields, "VerificationField", tolerances, field=name, column=f"data:c{place}")
    for patient in description.patients:
        row = SubElement(table, "row")
        for place, cell in enumerate([*patient.cells, *patient.risks, patient.problem]):
            if cell is not None:
                SubElement(row, f"data:c{place}").text = str(cell)
    return verification


def _type(is_text: bool) -> dict[str, str]:
    return (
        {"optype": "categorical", "dataType": "string"} if is_text else {"optype": "continuous", "dataType": "double"}
    )


def _name_of(step: Step) -> str:
    return f"dyn_{step.number}"


def _apply(function: str, *arguments: Any) -> Element:
    element = Element("Apply", function=function)
    element.extend([_expression(argument) for argument in arguments])
    return element


def _text(column: str) -> Element:
    cell = Element("FieldRef", field=column, mapMissingTo=BLANK)
    return _apply("replace", _apply("trimBlanks", _apply("replace", cell, "[\\s\\u00a0]+", " ")), "^$", BLANK)


def _lookup(text: Step, table: dict[str, float]) -> Element:
    element = Element("MapValues", outputColumn="data:value", defaultValue="0", dataType="double")
    SubElement(element, "FieldColumnPair", field=_name_of(text), column="data:key")
    rows = SubElement(element, "InlineTable")
    for key, number in table.items():
        row = SubElement(rows, "row")
        SubElement(row, "data:key").text, SubElement(row, "data:value").text = key, repr(number)
    return element


def _expression(value: Any) -> Element:
    match value:
        case Element():
            return value
        case Step():
            return Element("FieldRef", field=_name_of(value))
        case Node(operation="text", arguments=(column,)):
            return _text(column)
        case Node(operation="is_number", arguments=(column,)):
            return _apply("matches", _text(column), NUMERAL)
        case Node(operation="number", arguments=(column,)):  # the type of its step makes it a number
            return _apply("if", call("is_number", column), _text(column), "0")
        case Node(operation="lookup", arguments=(text, table)):
            return _lookup(text, table)
        case Node(operation="cases", arguments=(test, then, *others)):
            return _apply("if", test, then, call("cases", *others) if len(others) > 1 else others[0])
        case Node(operation=operation, arguments=arguments):
            return _apply(_RENAMED.get(operation, operation), *arguments)
    constant = Element("Constant", dataType="string" if isinstance(value, str) else "double")
    constant.text = value if isinstance(value, str) else repr(float(value))
    return constant
