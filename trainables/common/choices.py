"""Settings that take one of our choices, or the import path of the user's own function."""

from typing import Any

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from trialtree import Function


def named_or_function(*choices: str | bool) -> GetPydanticSchema:
    """For `Annotated[Function | str, ...]`. A plain union would report one fault as two."""

    def read(value: Any) -> Any:
        if any(type(value) is type(choice) and value == choice for choice in choices):
            return value
        if isinstance(value, Function) or (isinstance(value, str) and ":" in value):
            return Function.checked(value)
        names = ", ".join(str(choice).lower() for choice in choices)
        raise ValueError(f"unknown choice {value!r}. Give module:function, or one of: {names}")

    def write(value: Any) -> Any:
        return str(value) if isinstance(value, Function) else value

    schema = core_schema.no_info_plain_validator_function(
        read, serialization=core_schema.plain_serializer_function_ser_schema(write)
    )
    return GetPydanticSchema(lambda *_: schema)
