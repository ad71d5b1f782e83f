"""The base of every document that users send. An error takes a thousand times the memory of what it is about."""

from itertools import islice
from typing import Any

from pydantic import BaseModel, GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema

# A list that may be no longer than this has all its wrong items named.
_SHORT_LIST = 200
_MOST_UNKNOWN_KEYS = 10


def _fail_fast(schema: Any) -> None:
    if isinstance(schema, list | tuple):
        for part in schema:
            _fail_fast(part)
    elif isinstance(schema, dict):
        if schema.get("type") in ("list", "dict") and schema.get("max_length", _SHORT_LIST + 1) > _SHORT_LIST:
            schema["fail_fast"] = True
        for name, part in schema.items():
            if name == "fields":
                _fail_fast(list(part.values()))
            elif name == "choices" or name.endswith("schema"):
                _fail_fast(part)


class SentDocument(BaseModel):
    """Stops at the first wrong item of a list or a mapping, and names only the first few unknown keys."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type[BaseModel], handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        _fail_fast(handler.resolve_ref_schema(schema))
        return schema

    @model_validator(mode="before")
    @classmethod
    def _keep_few_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict) or len(given) <= _MOST_UNKNOWN_KEYS:
            return given
        known = cls.model_fields
        unknown = islice((key for key in given if key not in known), _MOST_UNKNOWN_KEYS + 1)
        if len(few := list(unknown)) <= _MOST_UNKNOWN_KEYS:
            return given
        return {key: given[key] for key in (*known, *few) if key in given}
