"""Programs and command lines that follow the released docs keep working. All else may move."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest
import yaml

RELEASED = yaml.safe_load((Path(__file__).parent / "fixtures/released.yaml").read_text())


@pytest.mark.parametrize(("command", "flags"), RELEASED["commands"].items())
def test_each_command_takes_its_flags(command, flags, capsys):
    with pytest.raises(SystemExit) as end:
        pkgutil.resolve_name("truetwin.commands.terminal.app:app")([*command.split(), "--help"])
    assert end.value.code == 0
    listed = re.findall(r"(?m)(?:^  |/ )(--[a-z-]+)", capsys.readouterr().out)
    assert set(flags.split()) <= set(listed)


@pytest.mark.parametrize(("name", "parameters"), RELEASED["names"].items())
def test_each_name_imports_and_takes_its_parameters(name, parameters):
    module, _, leaf = name.rpartition(".")
    value = pkgutil.resolve_name(f"{module}:{leaf}")
    assert callable(value)
    if parameters:
        by_position, _, by_keyword = (part.split() for part in parameters.partition("*"))
        signature = inspect.signature(value)
        bound = signature.bind(*by_position, **{key: key for key in by_keyword})
        assert all(key == given for key, given in bound.arguments.items())


@pytest.mark.parametrize(("name", "attributes"), RELEASED["attributes"].items())
def test_each_class_has_its_attributes(name, attributes):
    module, _, leaf = name.rpartition(".")
    kind = pkgutil.resolve_name(f"{module}:{leaf}")
    fields = {field for parent in kind.__mro__ for field in inspect.get_annotations(parent)}
    assert set(attributes.split()) <= {*dir(kind), *fields}
