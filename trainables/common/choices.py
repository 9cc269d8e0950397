"""Settings that accept either a built-in choice or the import path of a user's function."""

from typing import Any

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from trialtree import Function


def named_or_function(*choices: str | bool) -> GetPydanticSchema:
    """Return a pydantic schema that accepts one of `choices` or a `module:function` path.

    Use it as `Annotated[Function | str, named_or_function(...)]`. A plain union would report one
    invalid value as two errors.
    """

    def validate(value: Any) -> Any:
        if any(type(value) is type(choice) and value == choice for choice in choices):
            return value
        if isinstance(value, Function) or (isinstance(value, str) and ":" in value):
            return Function.checked(value)
        names = ", ".join(str(choice).lower() for choice in choices)
        raise ValueError(f"unknown choice {value!r}. Give module:function, or one of: {names}")

    def serialise(value: Any) -> Any:
        return str(value) if isinstance(value, Function) else value

    schema = core_schema.no_info_plain_validator_function(
        validate, serialization=core_schema.plain_serializer_function_ser_schema(serialise)
    )
    return GetPydanticSchema(lambda *_: schema)
