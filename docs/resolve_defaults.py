"""A Griffe extension that shows a parameter's default value where the signature names a constant."""

from typing import Any

import griffe


class ResolveDefaults(griffe.Extension):
    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        for parameter in func.parameters:
            if not isinstance(parameter.default, (griffe.ExprName, griffe.ExprAttribute)):
                continue
            path = parameter.default.canonical_path
            if path.startswith("fastsgd.") and (constant := func.modules_collection[path]).is_attribute:
                parameter.default = constant.value
