"""The C++ directories include each other only in the order that docs/architecture.md lists them."""

import re

from tests.support.paths import REPOSITORY_ROOT


def test_cpp_includes_follow_layer_order():
    table = (REPOSITORY_ROOT / "docs/architecture.md").read_text().partition("## One fit")[0]
    layers = re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)
    assert sorted(layers) == sorted(directory.name for directory in (REPOSITORY_ROOT / "cpp").iterdir())
    violations = [
        (str(path.relative_to(REPOSITORY_ROOT)), included)
        for index, layer in enumerate(layers)
        for path in (REPOSITORY_ROOT / "cpp" / layer).rglob("*.?pp")
        for included in re.findall(r'#include "(\w+)/', path.read_text())
        if included not in layers[: index + 1]
    ]
    assert violations == []
